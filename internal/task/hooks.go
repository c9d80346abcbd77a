package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/core"
)

// hooks are a task's [core.Hooks], bound to their outputs.
type hooks struct {
	ticks      []tick
	flush, end []func(context.Context) error
	closers    []func() error
}

type tick struct {
	every time.Duration
	due   time.Time
	call  func(context.Context) error
}

func bindHooks[O any](given core.Hooks[O], out core.Out[O]) (h hooks) {
	bind := func(hook core.Hook[O]) func(context.Context) error {
		return func(ctx context.Context) error { return core.Protect(func() error { return hook(ctx, out) }) }
	}
	for _, t := range given.Ticks {
		h.ticks = append(h.ticks, tick{every: t.Every, call: bind(t.Call)})
	}
	for _, hook := range given.Flush {
		h.flush = append(h.flush, bind(hook))
	}
	for _, hook := range given.End {
		h.end = append(h.end, bind(hook))
	}
	if given.Done != nil {
		h.end = append(h.end, func(context.Context) error { return given.Done() })
	}
	h.closers = given.Close
	return h
}

func (h *hooks) startTicks(now time.Time) {
	for i := range h.ticks {
		h.ticks[i].due = now.Add(h.ticks[i].every)
	}
}

// close calls the closers in reverse order, as deferred calls go.
func (h *hooks) close() (err error) {
	for _, closer := range slices.Backward(h.closers) {
		err = errors.Join(err, core.Protect(closer))
	}
	h.closers = nil
	return err
}

// tick calls the ticks that are due, and returns when the next is. Ticks that
// were missed are dropped, as a ticker drops them.
func (t *task[I]) tick(now time.Time) (next time.Time) {
	for i := range t.hooks.ticks {
		tick := &t.hooks.ticks[i]
		if !now.Before(tick.due) {
			t.callHook("a tick failed", tick.call)
			tick.due = tick.due.Add((time.Since(tick.due)/tick.every + 1) * tick.every)
		}
		next = earlier(next, tick.due)
	}
	return next
}

// flush makes the task settle what it keeps for later.
func (t *task[I]) flush() {
	if !t.unflushed {
		return
	}
	t.unflushed = false
	t.form.flush()
	for _, hook := range t.hooks.flush {
		if !t.callHook("a flush failed", hook) {
			t.unflushed = true
		}
	}
}

// callHook runs a hook under the timeout. It has no tuple to fail, so its error is logged.
func (t *task[I]) callHook(warning string, hook func(context.Context) error) (ok bool) {
	t.watch.begin(0, func(int, time.Duration) {})
	err := hook(t.watch.ctx)
	t.watch.end()
	if err != nil {
		t.worker.Warn(t.bolt, warning, "task", t.index, "error", err)
	}
	return err == nil
}

// finish ends the ticks, and at the end of input calls the end hooks. Those may
// take as long as they need.
func (t *task[I]) finish(endOfInput bool) error {
	t.flush()
	if t.hooks.ticks = nil; t.share != nil {
		t.share.Quiesce()
	}
	for i := 0; endOfInput && i < len(t.hooks.end); i++ {
		if err := t.hooks.end[i](t.watch.ctx); err != nil {
			return err
		}
	}
	if endOfInput && t.share == nil { // a state may yet be handed more partitions
		t.hooks.end = nil
	}
	return nil
}
