package holdfast

import (
	"context"
	"fmt"
	"iter"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/replay"
)

// DeadLetters yields the run's dead letters from the store, and then any error.
// It works from when the topology is ready, also after Run has returned.
func (t *Topology) DeadLetters(ctx context.Context) iter.Seq2[replay.DeadLetter, error] {
	return func(yield func(replay.DeadLetter, error) bool) {
		run, err := t.running()
		if err == nil {
			err = run.DeadLetters(ctx, func(letter replay.DeadLetter) bool { return yield(letter, nil) })
		}
		if err != nil {
			yield(replay.DeadLetter{}, err)
		}
	}
}

// Redrive makes dead letters pending again, with all their attempts before them,
// while the topology runs. It returns how many of them were still dead.
func (t *Topology) Redrive(ctx context.Context, letters ...replay.DeadLetter) (int, error) {
	return t.resolve(ctx, letters, true)
}

// Discard deletes dead letters for good, while the topology runs. It returns how
// many of them were still dead.
func (t *Topology) Discard(ctx context.Context, letters ...replay.DeadLetter) (int, error) {
	return t.resolve(ctx, letters, false)
}

func (t *Topology) resolve(ctx context.Context, letters []replay.DeadLetter, redrive bool) (int, error) {
	run, err := t.running()
	if err != nil {
		return 0, err
	}
	return run.Resolve(ctx, letters, redrive)
}

func (t *Topology) running() (*engine.Run, error) {
	if run := t.run.Load(); run != nil {
		return run, nil
	}
	return nil, fmt.Errorf("topology %s is not running yet: wait for Ready", t.name)
}
