// Package task runs bolts. Each task is one goroutine, which takes batches from its bolt's queue, hands
// them to the bolt's form, and calls the bolt's hooks in between.
//
// A form is a way of calling the user's code: for each tuple (each.go), for each tuple with durable state
// (state.go), for each tuple with retries (guarded.go), for many at once (batch.go), or leaving the verdict to
// the user (manual.go). Whatever the form, a tuple's ack is never applied before the edges of its children are known.
//
// A task takes no lock and reads no clock per tuple. It notes the number of the call that it is in, and the
// engine's watchdog samples that (watch.go). The watchdog and a census are the only other goroutines that look
// at a task, but for those on which a manual bolt settles its tuples, and its timer (gather.go).
//
// All that is generic is in typed.go. The loop that calls a handler is the bolt's own: see package loop.
package task
