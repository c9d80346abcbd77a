package task

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/tuple"
)

// place names a task, and reports in its name. It is safe for concurrent use.
type place struct {
	worker   *worker.Worker
	stats    *telemetry.Component
	descents *worker.Descents
	bolt     string
	index    int
}

func (p place) String() string { return fmt.Sprintf("bolt %s (task %d)", p.bolt, p.index) }

// aborted reports whether the run has given up on what is in flight.
func (p place) aborted() bool { return p.worker.Alive.Err() != nil }

func (p place) warn(message string, args ...any) {
	p.worker.Warn(p.bolt, message, append([]any{"task", p.index}, args...)...)
}

// failure describes a handler's error. Final marks one that is permanent.
func (p place) failure(err error) *tuple.Failure {
	failure := &tuple.Failure{Cause: tuple.Failed, Component: p.bolt, Task: p.index, Err: err}
	// The methods of a nil pointer that was returned as an error may panic.
	broken := core.Protect(func() error {
		final := core.IsPermanent(err)
		_ = err.Error()
		failure.Final = final
		return nil
	})
	if broken != nil {
		failure.Err = broken
	}
	return failure
}

func (p place) timeout(cause tuple.Cause, age time.Duration) *tuple.Failure {
	return &tuple.Failure{Cause: cause, Component: p.bolt, Task: p.index, Age: age}
}

// fail fails the trees of a tuple. Its edges must be acked afterwards.
func (p place) fail(failure *tuple.Failure, anchors []tuple.Anchor) {
	p.count(failure)
	for i := range anchors { // the watchdog calls this while the task may be writing their edges
		p.worker.Trees.Fail(anchors[i].Root, failure)
	}
}

// count enters the failure of a tuple in the bolt's measurements and in the log.
func (p place) count(failure *tuple.Failure) {
	if !p.aborted() {
		p.stats.Failed(failure)
		p.warn("a tuple failed", "cause", failure.Cause, "error", failure.Err)
	}
}

// worked records the time that a handler took over some tuples.
func (p place) worked(tuples int, busy time.Duration) {
	p.stats.Busy.Add(int64(busy))
	p.stats.Execute.Observe(busy/time.Duration(tuples), tuples)
}

// step begins the span of a tuple. It returns nil unless the tuple is traced.
func (p place) step(b *batch.Batch, i int) *telemetry.Step {
	if traces := b.Traces(i); traces != nil {
		return p.worker.Tracer.Process(traces, p.bolt, p.index)
	}
	return nil
}

// traceOf returns what the children of a step carry. The step may be nil.
func traceOf(step *telemetry.Step) *batch.Trace {
	if step == nil {
		return nil
	}
	return &step.Trace
}

// describe returns the Info of a tuple that has not been acked.
func (p place) describe(b *batch.Batch, i int) tuple.Info {
	id, attempt := p.descents.Of(b, i).Message()
	return b.Values.Describe(i, id, attempt, b.Lead(i).Edge)
}
