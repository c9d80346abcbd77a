// Command moneycount counts banknotes by denomination, with a state for each.
//
//	go run ./examples/moneycount --listen :8080
//	curl localhost:8080/1000
//
// The counts outlive the program. Every second it prints each of them. For one worker
// that listens, three that count and a fourth on standby, give each the same Redis:
//
//	moneycount --store redis://localhost --components http
//	moneycount --store redis://localhost --components count,print --max-workers 3
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/ops"
	"github.com/holdfast/holdfast/spout"
)

var (
	listen = flag.String("listen", ":8080", "the `address` to listen at; with no host it is loopback")
	every  = flag.Duration("every", time.Second, "the time between two printings of the counts")
)

type tally = bolt.State[uint64, int64]

func main() {
	ops.Main("moneycount", func(t *holdfast.Topology, _ []string) error {
		notes := holdfast.Spout(t, "http", spout.HTTP(*listen, "GET /{denomination}", denomination))
		lines := holdfast.Bolt(notes, "count", bolt.Keyed(func(note uint64) uint64 { return note }, count,
			&bolt.KeyOptions[uint64, int64, string]{OnActivate: activate, Tick: *every, OnTick: report}))
		holdfast.Bolt(lines, "print", bolt.TextFile("-"))
		return nil
	})
}

func denomination(r *http.Request, _ []byte) (uint64, error) {
	note, err := strconv.ParseUint(r.PathValue("denomination"), 10, 64)
	if err != nil || note == 0 || r.Method != http.MethodGet {
		return 0, errors.New("GET a denomination, which is a whole number above zero, such as /1000")
	}
	return note, nil
}

func activate(_ context.Context, note uint64, count int64) error {
	slog.Info("activated", "key", note, "count", count)
	return nil
}

func count(_ context.Context, _ uint64, notes *tally, _ *bolt.Out[string]) error {
	notes.Value++
	return nil
}

func report(_ context.Context, notes *tally, out *bolt.Out[string]) error {
	out.Emit(fmt.Sprintf("key: %d, count: %d", notes.Key(), notes.Value))
	return nil
}
