// Package worker holds what all the tasks and partitions of one running
// topology share: the acker pool, the log, and the way to give up.
package worker

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/telemetry"
)

// logEvery is the least time between two log lines of a kind.
const logEvery = 10 * time.Second

// Worker is one process's part in a run. Its fields are set before anything
// runs, and it is safe for concurrent use.
type Worker struct {
	Name    string
	Timeout time.Duration
	// Attempts is how many a message has.
	Attempts int
	// Bounded says whether the run is meant to finish.
	Bounded bool
	Trees   *Trees
	Labels  Labels
	Tracer  *telemetry.Tracer
	Metrics *telemetry.Metrics
	Log     *slog.Logger
	// Process ends only when a test crashes the run. It is for the last writes, which outlive Alive.
	Process context.Context
	// Alive ends, by Abort, when the run gives up on whatever is still in flight.
	Alive context.Context
	Abort context.CancelFunc
	// Fatal stops the run, which then returns err.
	Fatal func(err error)
	// Tap, if set, injects faults into a task.
	Tap func(bolt string, task int) core.Tap
	// HandlerCost, if set, is the time that a bolt needs for one tuple. It is for virtual time, in which
	// a handler takes none unless it waits. Tasks add it to what the clock shows when they set their pace.
	HandlerCost func(bolt string) time.Duration

	// Isolation is the group's count of crashes while a probation runs its trials, and otherwise zero. It changes at any time.
	Isolation atomic.Int64

	logged sync.Map // from a logKind to its *rate.Sometimes
}

type logKind struct{ component, message string }

// Warner returns Warn for one component.
func (w *Worker) Warner(component string) func(message string, args ...any) {
	return func(message string, args ...any) { w.Warn(component, message, args...) }
}

// Warn logs a line, unless the component has logged the same message just now.
func (w *Worker) Warn(component, message string, args ...any) {
	w.logSeldom(slog.LevelWarn, component, message, args)
}

// Inform is Warn for good news.
func (w *Worker) Inform(component, message string, args ...any) {
	w.logSeldom(slog.LevelInfo, component, message, args)
}

func (w *Worker) logSeldom(level slog.Level, component, message string, args []any) {
	kind := logKind{component, message}
	limit, ok := w.logged.Load(kind)
	if !ok {
		limit, _ = w.logged.LoadOrStore(kind, &rate.Sometimes{Interval: logEvery})
	}
	limit.(*rate.Sometimes).Do(func() {
		w.Log.Log(context.Background(), level, message, append([]any{"component", component}, args...)...)
	})
}
