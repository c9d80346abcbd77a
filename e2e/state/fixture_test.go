package state_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

// Each folder in testdata has the stores that a crash left in one version of the format.
// They never change, and neither do the names and types in this file.
var writeFixture = flag.String("write-fixture", "", "write the stores of a new format version to this `folder`")

const (
	fixtureFile = "holdfast.db"
	fixtureDump = "dump.rdb"
)

type (
	charge struct {
		At    time.Time
		Card  cardKey
		Cents int64
		Notes []string
	}
	cardKey struct {
		Bank   string
		Number int
	}
	visits struct{ Amounts []int64 }
)

var fixtureEpoch = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func chargeOf(minute int, cents int64, notes ...string) charge {
	return charge{fixtureEpoch.Add(time.Duration(minute) * time.Minute), cardKey{"bank", 7}, cents, notes}
}

// archived is the topology of the fixtures. While it is broken, it leaves work of each kind undone.
type archived struct {
	*holdfast.Topology
	inbox  spout.Inbox[charge]
	broken bool
	events e2e.Seen[string]
	// stuck counts the tuples that a broken one holds on to.
	stuck atomic.Int64
}

func wireArchived(broken bool) *archived {
	a := &archived{Topology: holdfast.New("fixture"), broken: broken}
	charges := holdfast.Spout(a.Topology, "charges", a.inbox.Source().EventTime(func(c charge) (time.Time, error) { return c.At, nil }, 0))
	holdfast.Bolt(charges, "check", bolt.Sink(a.check), holdfast.Tasks(2))
	card, cents := func(c charge) cardKey { return c.Card }, func(c charge) int64 { return c.Cents }
	for name, sum := range map[string]bolt.Bolt[charge, bolt.Result[cardKey, int64]]{
		"total":    bolt.Sum(card, cents),
		"sliding":  bolt.Window(bolt.Sliding(2*time.Hour, time.Hour), bolt.Sum(card, cents)),
		"sessions": bolt.Window(bolt.Sessions(time.Hour), bolt.Sum(card, cents)),
	} {
		holdfast.Bolt(holdfast.Bolt(charges, name, sum.Partitions(2)), "show-"+name, bolt.Sink(func(ctx context.Context, r bolt.Result[cardKey, int64]) error {
			return a.report(ctx, name, r.Value)
		}))
	}
	type state = bolt.State[string, visits]
	amounts := holdfast.Bolt(charges, "keyed", bolt.Keyed(func(c charge) string { return c.Card.Bank }, func(_ context.Context, c charge, s *state, _ *bolt.Out[int64]) error {
		s.Value.Amounts = append(s.Value.Amounts, c.Cents)
		if len(s.Value.Amounts) == 1 {
			s.SetEventTimer("first", c.At.Add(time.Hour))
		}
		return nil
	}, &bolt.KeyOptions[string, visits, int64]{OnTimer: func(_ context.Context, _ string, s *state, out *bolt.Out[int64]) error {
		out.Emit(int64(len(s.Value.Amounts)))
		return nil
	}}).Partitions(1))
	holdfast.Bolt(amounts, "show-timer", bolt.Sink(func(ctx context.Context, n int64) error { return a.report(ctx, "timer", n) }))
	holdfast.Bolt(holdfast.Spout(a.Topology, "log", spout.Seekable(a.readLog)), "skip", bolt.Sink(func(context.Context, string) error { return nil }))
	return a
}

func (a *archived) readLog(ctx context.Context, cursor *spout.Cursor[string]) error {
	a.events.Add(fmt.Sprint("cursor ", cursor.Position()))
	for n := cursor.Position(); n < 3; n++ {
		if err := cursor.Emit(ctx, "line", n+1); err != nil {
			return err
		}
	}
	return e2e.Hang(ctx)
}

func (a *archived) check(ctx context.Context, c charge) error {
	switch {
	case len(c.Notes) == 0:
		return nil
	case a.broken && c.Notes[0] == "dead":
		time.Sleep(100 * time.Millisecond) // for the states to have it first
		return bolt.Permanent(e2e.ErrBoom)
	case a.broken && c.Notes[0] == "failed" && e2e.FirstAttempt(ctx):
		time.Sleep(100 * time.Millisecond)
		return e2e.ErrBoom
	}
	return a.report(ctx, c.Notes[0], c.Cents)
}

func (a *archived) report(ctx context.Context, what string, n int64) error {
	if a.broken {
		a.stuck.Add(1)
		return e2e.Hang(ctx)
	}
	a.events.Add(fmt.Sprint(what, " ", n))
	return nil
}

func (a *archived) submit(t *testing.T, c charge) {
	t.Helper()
	_, err := a.inbox.Submit(t.Context(), "charge-"+strconv.FormatInt(c.Cents, 10), c)
	e2e.Must(t, err)
}

func (a *archived) await(t *testing.T, events ...string) {
	t.Helper()
	if redisserver.Await(func() bool {
		return !slices.ContainsFunc(events, func(e string) bool { return !slices.Contains(a.events.All(), e) })
	}) != nil {
		t.Fatalf("got %q, want %q", a.events.All(), events)
	}
}

func crashInto(t *testing.T, address string) {
	t.Helper()
	store, err := replay.Open(t.Context(), address)
	e2e.Must(t, err)
	a := wireArchived(true)
	w := holdfasttest.Start(t, a.Topology, store)
	for _, c := range []charge{chargeOf(1, 1), chargeOf(2, 10, "dead"), chargeOf(3, 100, "failed"), chargeOf(4, 1000, "pending")} {
		a.submit(t, c)
		time.Sleep(time.Second) // for the writes that ride on others
	}
	e2e.Equal(t, "tuples in flight", a.stuck.Load(), 3)
	w.Crash()
	e2e.Must(t, store.Close())
}

func resumeFrom(t *testing.T, address string) {
	t.Helper()
	store, err := replay.Open(t.Context(), address)
	e2e.Must(t, err)
	defer store.Close()
	a := wireArchived(false)
	w := holdfasttest.Start(t, a.Topology, store)
	select {
	case <-a.Ready():
	default:
		t.Fatal(w.Wait())
	}
	a.await(t, "cursor 3", "failed 100", "pending 1000", "total 1", "total 1111")

	for letter, err := range a.DeadLetters(t.Context()) {
		e2e.Must(t, err)
		c, err := replay.Value[charge](letter)
		e2e.Must(t, err)
		e2e.Equal(t, "dead letter", fmt.Sprint(letter.ID, c, letter.Failures[0].Err), fmt.Sprint("charge-10 ", chargeOf(2, 10, "dead"), e2e.ErrBoom))
		_, err = a.Redrive(t.Context(), letter)
		e2e.Must(t, err)
	}
	a.await(t, "dead 10")

	// The three that were delivered again must not have been counted again.
	a.submit(t, chargeOf(600, 10_000))
	a.await(t, "total 11111", "sliding 1111", "sessions 1111", "timer 5")
	e2e.Must(t, w.Stop())
	e2e.Equal(t, "duplicates that the four states recognised", a.Stats().Duplicates, 3*4)
}

func copyFile(t *testing.T, name, from, to string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(from, name))
	e2e.Must(t, err)
	e2e.Must(t, os.WriteFile(filepath.Join(to, name), content, 0o600))
	return to
}

func TestTheStoresOfEveryReleaseOpenWhole(t *testing.T) {
	if folder := *writeFixture; folder != "" {
		e2e.Must(t, os.Mkdir(folder, 0o750))
		crashInto(t, folder)
		scratch := t.TempDir()
		server := redisserver.ForTest(t, "dir "+strconv.Quote(scratch))
		crashInto(t, server.URL())
		e2e.Must(t, server.Do("SAVE"))
		copyFile(t, fixtureDump, scratch, folder)
	}
	folders, _ := filepath.Glob("../../testdata/v*")
	e2e.Equal(t, "there are fixtures", len(folders) > 0, true)
	for _, folder := range folders {
		onEachStore(t, folder, folder, resumeFrom)
	}
}
