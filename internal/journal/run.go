package journal

import (
	"context"

	"github.com/holdfast/holdfast/replay"
)

const runKey = "run"

var runs = NewFormat[Run]()

// Run is the one entry of a run's own partition.
type Run struct {
	// Running is set from a start until a stop. Found at a start, it means a crash.
	Running bool `cbor:"running,omitempty"`
	// Finished means that whatever else is stored of the run is left over, and
	// that the next start begins anew.
	Finished bool `cbor:"finished,omitempty"`
}

// RunLog is the owner's end of a run's own partition.
type RunLog struct{ log *Log }

// ClaimRun takes over a run, and returns what was last saved of it, if anything.
func ClaimRun(ctx context.Context, store replay.Store, p replay.Partition) (RunLog, *Run, error) {
	log, err := Claim(ctx, store, p)
	if err != nil {
		return RunLog{}, nil, err
	}
	run, found, err := Load(ctx, log.Reader, runKey, runs)
	if !found {
		return RunLog{log}, nil, err
	}
	return RunLog{log}, &run, nil
}

// Save replaces the entry.
func (l RunLog) Save(ctx context.Context, run Run) error {
	return l.log.Commit(ctx, replay.Write{Puts: []replay.Entry{{Key: runKey, Value: runs.Encode(run)}}})
}

// Remove deletes the entry.
func (l RunLog) Remove(ctx context.Context) error {
	return l.log.Commit(ctx, replay.Write{Clear: true})
}
