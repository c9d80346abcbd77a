package journal

import (
	"context"
	"strings"
	"time"

	"github.com/holdfast/holdfast/replay"
)

const runKey = "run"

// InputMark begins the name of a run that is named after its inputs.
const InputMark = "input-"

var runs = NewFormat[Run]()

// Run is the one entry of a run's own partition.
type Run struct {
	// Starts counts the starts since the run last came to a stop, or got through
	// a probation. At a start, each of them is a crash.
	Starts int `cbor:"starts,omitempty"`
	// Finished means that the next start of a bounded run begins anew.
	Finished bool `cbor:"finished,omitempty"`
	// Ended names the sources of a bounded run whose end has reached a stateful bolt.
	Ended []string `cbor:"ended,omitempty"`
	// Outputs are the files that a bounded run has been writing, each with its host.
	Outputs []string `cbor:"outputs,omitempty"`
	// ID is random, and set for a bounded run that several workers can share.
	ID string `cbor:"id,omitempty"`
	// Lateness has the allowed lateness of each spout of a bounded run that has event time.
	Lateness map[string]time.Duration `cbor:"lateness,omitempty"`
	// Loss, if it has an id, has yet to be accepted by an operator. Until then no worker starts.
	Loss Loss `cbor:"loss,omitzero"`
	// Manifest has the schema of each source whose messages are stored, and of each state.
	Manifest map[string]map[string]string `cbor:"manifest"`
}

// Loss is data that the store had confirmed and no longer has, and that no worker could write again.
type Loss struct {
	// ID is what an operator names in order to accept it.
	ID   string   `cbor:"id"`
	What []string `cbor:"what"`
}

// LoadRun returns what was last saved of a run, if anything.
func LoadRun(ctx context.Context, r Reader) (Run, bool, error) { return Load(ctx, r, runKey, runs) }

// SaveRun replaces the entry of a run's own partition.
func (l *Log) SaveRun(ctx context.Context, run Run) error {
	return l.Commit(ctx, replay.Write{Restore: true, Puts: []replay.Entry{{Key: runKey, Value: runs.Encode(run)}}})
}

// Clear deletes all the partition's entries, and lets the store forget it. The Log is then of no more use.
func (l *Log) Clear(ctx context.Context) error {
	return l.Commit(ctx, replay.Write{Restore: true, Last: true, Clear: true})
}

// DropRun deletes a run. It is first marked as finished, so that no half of it can be resumed.
func DropRun(ctx context.Context, store replay.Store, run replay.Partition, warn func(message string, args ...any)) error {
	entry, err := Claim(ctx, store, run, warn)
	if err != nil {
		return err
	}
	if err := entry.SaveRun(ctx, Run{Finished: true}); err != nil {
		return err
	}
	names, err := store.Partitions(ctx, run.Topology)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !strings.HasPrefix(name, run.Name+levelMark) {
			continue
		}
		log, err := Claim(ctx, store, replay.Partition{Topology: run.Topology, Name: name}, warn)
		if err != nil {
			return err
		}
		if err := log.Clear(ctx); err != nil {
			return err
		}
	}
	return entry.Clear(ctx)
}
