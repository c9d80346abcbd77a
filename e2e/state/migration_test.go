package state_test

import (
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/internal/proctest"
	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

// With these flags, a test of this file is the process that is killed.
var (
	doomedStore = flag.String("doomed-store", "", "run on this store until killed")
	killAt      = flag.Int64("kill-at", 0, "the write at which the process kills itself")
)

const version1 = "../../testdata/v1"

// fatalStore kills the process while its n-th write is under way if n is odd, and otherwise once that is confirmed.
type fatalStore struct {
	replay.Store
	writes *atomic.Int64
}

func (s fatalStore) Write(ctx context.Context, p replay.Partition, w replay.Write) error {
	n := s.writes.Add(1)
	if n == *killAt && n%2 == 1 {
		go killSelf()
	}
	err := s.Store.Write(ctx, p, w)
	if n == *killAt {
		killSelf()
	}
	return err
}

func killSelf() {
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = self.Kill()
	}
	if err != nil {
		panic(err)
	}
	select {}
}

// runUntilKilled kills the process at the chosen write, or else once the topology has got far enough.
func runUntilKilled(t *testing.T, topology *holdfast.Topology, farEnough func() bool) {
	t.Helper()
	store, err := replay.Open(t.Context(), *doomedStore)
	e2e.Must(t, err)
	go func() {
		if redisserver.Await(farEnough) == nil {
			killSelf()
		}
	}()
	t.Fatal(topology.Run(t.Context(), fatalStore{store, new(atomic.Int64)}))
}

// killOn runs a test of this file as the process that is killed.
func killOn(t *testing.T, test, address string, write int) {
	t.Helper()
	const killed = -1
	p := proctest.Run(t, "-test.run=^"+test+"$", "-doomed-store", address, "-kill-at", strconv.Itoa(write))
	if status := p.Wait(); status != killed {
		t.Fatalf("the exit status is %d:\n%s%s", status, p.Stdout, p.Stderr)
	}
}

// onEachStore calls a test with the address of a copy of each store in a folder.
func onEachStore(t *testing.T, name, folder string, test func(t *testing.T, address string)) {
	t.Helper()
	t.Run(name+"/file", func(t *testing.T) { test(t, unpackFile(t, fixtureFile, folder)) })
	t.Run(name+"/redis", func(t *testing.T) {
		t.Parallel() // most of its time goes by waiting for the lease of a worker that was killed
		server := redisserver.ForTest(t, "appendonly no", "dir "+strconv.Quote(unpackFile(t, fixtureDump, folder)))
		e2e.Must(t, server.Do("CONFIG", "SET", "appendonly", "yes"))
		test(t, server.URL())
	})
}

// unpackFile returns a new folder with a copy of a file, which may be kept compressed.
func unpackFile(t *testing.T, name, from string) string {
	t.Helper()
	packed, err := os.Open(filepath.Join(from, name+".gz"))
	if os.IsNotExist(err) {
		return copyFile(t, name, from, t.TempDir())
	}
	e2e.Must(t, err)
	defer packed.Close()
	content, err := gzip.NewReader(packed)
	e2e.Must(t, err)
	folder := t.TempDir()
	file, err := os.Create(filepath.Join(folder, name))
	e2e.Must(t, err)
	defer file.Close()
	_, err = io.Copy(file, content)
	e2e.Must(t, err)
	return folder
}

func TestWorkOfEachKindSurvivesAKilledMigration(t *testing.T) {
	if *doomedStore != "" {
		a := wireArchived(true)
		runUntilKilled(t, a.Topology, func() bool { return a.stuck.Load() >= 3 })
	}
	test := t.Name()
	for _, write := range []int{1, 2, 9, 14, 1000} {
		onEachStore(t, fmt.Sprint("at write ", write), version1, func(t *testing.T, address string) {
			killOn(t, test, address, write)
			resumeFrom(t, address)
		})
	}
}

func TestBulkyStateSurvivesAMigrationThatIsKilledAgainAndAgain(t *testing.T) {
	if *doomedStore != "" {
		b := wireBulky([]note{{Number: 1}})
		runUntilKilled(t, b.Topology, func() bool { return b.right.Load()+b.wrong.Load() > 0 })
	}
	test := t.Name()
	for _, writes := range [][]int{{}, {5, 8}} {
		onEachStore(t, fmt.Sprint("at writes ", writes), version1+"/bulky", func(t *testing.T, address string) {
			for _, write := range writes {
				killOn(t, test, address, write)
			}
			checkBulky(t, address)
		})
	}
}

func TestAStartThatIsRefusedLeavesAllThatTheFirstReleaseCanRead(t *testing.T) {
	onEachStore(t, "renamed", version1, func(t *testing.T, address string) {
		store, err := replay.Open(t.Context(), address)
		e2e.Must(t, err)
		defer store.Close()
		topology := holdfast.New("fixture")
		var inbox spout.Inbox[charge]
		holdfast.Bolt(holdfast.Spout(topology, "renamed", inbox.Source()), "sink", bolt.Sink(func(context.Context, charge) error { return nil }))
		if err := topology.Run(t.Context(), store); !errors.Is(err, holdfast.ErrIncompatible) {
			t.Fatalf("got %v", err)
		}

		names, err := store.Partitions(t.Context(), "fixture")
		e2e.Must(t, err)
		e2e.Equal(t, "there are partitions", len(names) > 0, true)
		for _, name := range names {
			for entry, err := range store.Scan(t.Context(), replay.Partition{Topology: "fixture", Name: name}, "") {
				e2e.Must(t, err)
				e2e.Equal(t, "the version of "+entry.Key+" in "+name, entry.Value[0], 1)
			}
		}
		if groups := store.Groups(); groups != nil {
			reading, err := groups.Registry("fixture", "main").Exchange(t.Context(), replay.Heartbeat{Known: "unknown"})
			e2e.Must(t, err)
			e2e.Equal(t, "the version of the view", reading.View[0], 1)
		}
	})
}
