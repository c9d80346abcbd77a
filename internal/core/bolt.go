package core

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/tuple"
)

// MaxTasks is how many tasks a component may have.
const MaxTasks = 4096

// TypedBolt is a [Bolt] with the types of its input and its output. A public type
// that is defined as a TypedBolt has no fields or methods but those that its own package gives it.
type TypedBolt[I, O any] struct {
	_    [0]func(I) O
	bolt *Bolt
}

// Typed gives a description its types.
func Typed[I, O any](b *Bolt) TypedBolt[I, O] { return TypedBolt[I, O]{bolt: b} }

// Untyped returns the description, which is nil for a zero bolt and must not be changed.
func Untyped[I, O any](b TypedBolt[I, O]) *Bolt { return b.bolt }

// Bolt describes a processing step. Where its functions take [batch.Values], those have the bolt's input type.
type Bolt struct {
	// Open makes the handler of one task.
	Open func(ctx context.Context, task Task) (Handler, error)
	// State, if set, is what the bolt runs in place of handlers.
	State *State
	// OneToOne is that of the handlers, if it is known before they are opened.
	OneToOne bool
	// Refused means that Open only returns an error.
	Refused bool
	// Tasks, if set, is the only number of tasks that the bolt can have.
	Tasks int
	// Files are the paths that are written.
	Files []string
}

// Refusal returns a bolt that keeps its topology from running.
func Refusal(err error) *Bolt {
	return &Bolt{Refused: true, Open: func(context.Context, Task) (Handler, error) { return Handler{}, err }}
}

// Task is one copy of a bolt.
type Task struct {
	Bolt string
	// Index and Count are those on this worker, and InGroup returns the group's as they are now.
	Index, Count int
	InGroup      func() (index, count int)
}

// Handler is what one task runs: one of Each, Batch and Manual, and any hooks.
type Handler struct {
	Each   func(Outputs) loop.Func
	Batch  *Batch
	Manual func(Outputs) Manual
	// Guarded handlers are retried in place, behind a circuit breaker.
	Guarded bool
	// OneToOne handlers emit at most one value for each tuple, to the main output.
	OneToOne bool
	Hooks
}

// Manual is a manual handler.
type Manual struct {
	// Keep copies value i for a tuple, which may outlive its batch.
	Keep   func(values batch.Values, i int, held Held) Kept
	Handle func(ctx context.Context, value Kept) error
}

// Kept is the value of a held tuple.
type Kept interface {
	// Describe is [tuple.Describe] for the value.
	Describe(id tuple.ID, attempt int, path uint64) tuple.Info
}

// Hooks are a task's calls besides those for tuples.
type Hooks struct {
	// Start runs before the first tuple, once nothing can refuse the topology.
	Start []func(Start) error
	Ticks []Tick
	Flush []Hook
	End   []Hook
	// Done, if set, is called at the end of input. Unlike End, it needs nothing from memory.
	Done  func() error
	Close []func() error
}

// Start says how a run begins.
type Start struct {
	// Fresh means that a bounded run begins from the start of its input.
	Bounded, Fresh bool
	// Crashed means that the run before this one did not come to a stop.
	Crashed bool
	// Run, if other workers can join a bounded run, tells it from all others. A resume keeps it.
	Run string
}

// Hook is a call whose emits become messages of their own.
type Hook func(context.Context, Outputs) error

// Tick is a hook that is called at an interval.
type Tick struct {
	Every time.Duration
	Call  Hook
}

// Outputs has one task's end of its main output, and of each side output by its tag.
// An end is a *flow.Emitter, or for a manual handler an [Anchorer].
type Outputs struct {
	Main  any
	Sides map[any]any
	// Uncopied is set if Main sends on a copy of each value, as it does for byte slices.
	// It is the emitter behind Main, for slices that nothing will write to again.
	Uncopied any
}

// Batch is a bulk write.
type Batch struct {
	Size  int
	Age   time.Duration
	Write Write
}

// Write writes the values with some indexes. Item n is the one whose index is indexes[n].
type Write func(ctx context.Context, values batch.Values, indexes []int, items Items) error

// Items are the tuples behind the values of one write.
type Items interface {
	Info(i int) tuple.Info
	Fail(i int, err error)
}

// Held is a tuple in a manual bolt's hands. It is safe for concurrent use.
type Held interface {
	Ack() error
	Fail(err error) error
	Extend(d time.Duration) error
	Context() context.Context
}

// Anchorer takes the values of one output of a manual bolt.
type Anchorer interface {
	// EmitTo takes a pointer to a copy of the value, which it may change, and does not keep.
	EmitTo(task int, v any, anchor Held, more []Held) error
}
