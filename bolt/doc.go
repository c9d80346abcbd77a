// Package bolt is what processes tuples.
//
// With [Func], [Map], [Filter] and [Sink], what a handler emits is anchored to
// its input, and its return is the verdict: nil acks the tuple, and an error or
// a panic fails it, so that its message is replayed. [Batch] writes in bulk, and
// [Manual] leaves anchors and verdicts to the handler. [PerTask] gives any of
// them private state, ticks and a life cycle.
//
// [Count], [Sum], [Min], [Max], [Aggregate], [Window], the joins and [Keyed] are
// stateful. They keep state by key in the store, and count each message once
// through replays and crashes, provided that the bolts above them are Maps and
// Filters, or emit the same values on a replay. Each value that they emit is a new message.
//
// A task calls its handler and hooks one at a time. A bolt with several tasks
// calls a plain handler from all of them at once. A handler's context is
// cancelled when it has run for the timeout, or when a stop runs out of time.
//
// An emit hands its value over, and all who receive it only read it. A byte slice, such
// as a []byte or a json.RawMessage, is copied, so a bolt may reuse its buffer. A
// slice or a map within another value is not: package holdfasttest catches one that changes.
package bolt
