package spout

import (
	"context"
	"log/slog"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/source"
)

// Reader is the contract of a source. One Reader serves one run of a topology on one worker, which calls:
//
//  1. Input, once, before anything runs.
//  2. Open, once, if the spout runs on this worker.
//  3. Read, for each partition that the worker is given, on a goroutine of its own.
//  4. Close, once, when the run has ended, if Open has succeeded.
//
// The functions of the [Input] are called between Open and Close too, unless they say otherwise.
type Reader[T any] interface {
	// Input describes what is read.
	Input() Input

	// Open gets hold of what the partitions share, such as a client or a listener. An error keeps the
	// run from starting. The context is for this call alone.
	Open(ctx context.Context, env Env) error

	// Read emits the messages of one partition. It must return soon after ctx ends, which happens at a stop
	// and when the partition moves to another worker. What it returns then is ignored. Otherwise:
	//
	//   - Nil is the end of the partition if the input is bounded. If it is not, the run stops with an error.
	//   - An error is logged, and Read is called again after a pause, which doubles from 100 ms to 30 s. The
	//     messages that it has emitted stay accepted, and [Partition.Position] is where to go on.
	//   - A [Permanent] error or a panic makes the run drain and stop with that error. So does the error with
	//     which Emit refuses a message, and any error of a bounded input that cannot go on from where it was.
	//
	// Calls for one partition do not overlap on a worker. A worker that has been evicted from its group
	// may go on reading for a moment beside the new owner, but nothing that it emits is stored.
	Read(ctx context.Context, partition *Partition[T]) error

	// Close releases what Open took. An error is logged.
	Close() error
}

// New returns a source that is read by a [Reader] of your own. Each run calls newReader once, with the
// number of the spout's tasks, and reports an error of it as a mistake in the topology. NewReader should
// check its settings, and leave connecting to Open.
func New[T any](newReader func(tasks int) (Reader[T], error)) Source[T] {
	plan := func(tasks int, declared []core.Declaration) (core.Plan, error) {
		reader, err := newReader(tasks)
		if err != nil {
			return core.Plan{}, err
		}
		d, err := newDriver(reader, tasks, declared)
		if err != nil {
			return core.Plan{}, err
		}
		run := func(ctx context.Context, name string, in core.Intake) error {
			p := &Partition[T]{entrance: source.NewEntrance[T](in, pacer(d.limiter)), intake: in, name: name, lag: new(lagGauge)}
			defer d.showLag(name, p.lag)()
			return d.read(ctx, name, in, func() error { return reader.Read(ctx, p) })
		}
		return core.Plan{Input: d.planned, Run: run}, nil
	}
	return Source[T](core.Seal(core.Spout[T]{Plan: plan}))
}

// Env is what a [Reader] may use of its worker.
type Env struct {
	// Log is the run's logger, with the name of the spout.
	Log *slog.Logger
	// Warn logs a warning, unless the spout has logged the same message just now. The message should be a
	// constant, and args are as for [slog.Logger.Warn].
	Warn func(message string, args ...any)
}

// Permanent marks an error of [Reader.Read] as one that no restart will cure, so that it ends the run.
// It returns nil for nil.
func Permanent(err error) error { return core.Permanent(err) }

// simpleReader is a [Reader] that has nothing to open or to close.
type simpleReader[T any] struct {
	input Input
	read  func(context.Context, *Partition[T]) error
}

func (r *simpleReader[T]) Input() Input                  { return r.input }
func (*simpleReader[T]) Open(context.Context, Env) error { return nil }
func (*simpleReader[T]) Close() error                    { return nil }

// Read is never restarted, since it runs the user's own loop or reads values in memory.
func (r *simpleReader[T]) Read(ctx context.Context, p *Partition[T]) error {
	return Permanent(r.read(ctx, p))
}

// simple returns a source whose runs have no state of their own.
func simple[T any](input Input, read func(context.Context, *Partition[T]) error) Source[T] {
	return New(func(int) (Reader[T], error) { return &simpleReader[T]{input, read}, nil })
}
