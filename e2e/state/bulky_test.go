package state_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

// The stores in testdata/v1/bulky have more state than is migrated in one write: the first release
// took a note for each of bulkyKeys, and was stopped. The names and types in this file never change.
const bulkyKeys = 3000

type (
	// note adds its text to a key's state, or with no text has the state checked.
	note struct {
		Number int
		Text   string
	}
	notebook struct{ Texts []string }
)

// noteKey is too long to be stored as it is for one number in seven.
func noteKey(n note) string {
	if n.Number%7 == 0 {
		return fmt.Sprint(strings.Repeat("long", 40), n.Number)
	}
	return fmt.Sprint(n.Number)
}

// noteText is too large to share a page of a file for one number in three.
func noteText(number int) string {
	if number%3 == 0 {
		return strings.Repeat(fmt.Sprintf("%05d", number), 2000)
	}
	return fmt.Sprint(number)
}

type bulky struct {
	*holdfast.Topology
	// right and wrong count the keys that have been checked.
	right, wrong atomic.Int64
}

// wireBulky returns the topology with some notes to read.
func wireBulky(notes []note) *bulky {
	b := &bulky{Topology: holdfast.New("bulky")}
	source := spout.Func(func(ctx context.Context, out *spout.Out[note]) error {
		for _, n := range notes {
			if err := out.Emit(ctx, n); err != nil {
				return err
			}
		}
		return e2e.Hang(ctx)
	})
	keep := func(_ context.Context, n note, s *bolt.State[string, notebook], _ *bolt.Out[bolt.None]) error {
		switch {
		case n.Text != "":
			s.Value.Texts = append(s.Value.Texts, n.Text)
		case len(s.Value.Texts) == 1 && s.Value.Texts[0] == noteText(n.Number):
			b.right.Add(1)
		default:
			b.wrong.Add(1)
		}
		return nil
	}
	holdfast.Bolt(holdfast.Spout(b.Topology, "notes", source), "keep", bolt.Keyed(noteKey, keep, nil).Partitions(1))
	return b
}

func checkBulky(t *testing.T, address string) {
	t.Helper()
	store, err := replay.Open(t.Context(), address)
	e2e.Must(t, err)
	defer store.Close()
	checks := make([]note, bulkyKeys)
	for i := range checks {
		checks[i].Number = i
	}
	b := wireBulky(checks)
	w := holdfasttest.Start(t, b.Topology, store)
	e2e.Must(t, redisserver.Await(func() bool { return b.right.Load()+b.wrong.Load() >= bulkyKeys }))
	w.Crash()
	e2e.Equal(t, "keys with a wrong state", b.wrong.Load(), 0)
}
