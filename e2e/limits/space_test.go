package limits

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

// finishRuns counts the lines of some files, each in a run of its own.
func finishRuns(t *testing.T, store replay.Store, runs int) {
	t.Helper()
	folder := t.TempDir()
	for run := range runs {
		path := filepath.Join(folder, fmt.Sprint(run))
		e2e.Must(t, os.WriteFile(path, []byte("a\nb\na\n"), 0o600))
		topology := holdfast.New("test")
		counts := holdfast.Bolt(holdfast.Spout(topology, "lines", spout.Lines(path)), "count", bolt.Count[string]())
		holdfast.Bolt(counts, "sink", bolt.Sink(func(context.Context, bolt.Result[string, int64]) error { return nil }))
		e2e.Must(t, topology.Run(t.Context(), store))
	}
}

func TestFinishedRunsLeaveNothingInAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	store, err := replay.File(path)
	e2e.Must(t, err)
	defer store.Close()
	finishRuns(t, store, 40)
	info, err := os.Stat(path)
	e2e.Must(t, err)
	if info.Size() > 1<<20 {
		t.Errorf("the file has %d bytes", info.Size())
	}
}

func TestFinishedRunsLeaveNoLastingKeyInRedis(t *testing.T) {
	server := redisserver.ForTest(t)
	store, err := replay.Open(t.Context(), server.URL())
	e2e.Must(t, err)
	defer store.Close()
	const runs = 3
	finishRuns(t, store, runs)
	var lasting []string
	keys := server.Client.Keys(t.Context(), "*").Val()
	for _, key := range keys {
		if server.Client.TTL(t.Context(), key).Val() < 0 {
			lasting = append(lasting, key)
		}
	}
	if len(lasting) != 1 || len(keys) > 1+runs {
		t.Errorf("of the keys %q, these do not expire: %q", keys, lasting)
	}
}
