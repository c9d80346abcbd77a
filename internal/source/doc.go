// Package source sees messages through from their emit to their verdict. A [Source] is a spout, or an
// output of a bolt's hooks or state, and has partitions that come and go.
//
// The decisions are made elsewhere. Package pending keeps a partition's books, package lifecycle says what it may
// do, and package probation searches for a message that kills the process. A partition's state holds the three
// under one lock, and these parts carry out what they decide:
//
//	intake, feed  gather new messages, on the goroutines of those who emit
//	admission     makes segments of them, within the budget
//	durability    is the way in which they outlive the worker: a journal, a cursor, an outbox, or none
//	pump          opens a tree for each message and delivers it; its goroutine may wait for bolts
//	verdicts      hears how each tree ends, on the goroutines of tasks, and waits for nothing
//	writer        keeps the store up to date; its goroutine may wait for the store
//	notifier      calls OnAck and OnFail; its goroutine may wait for them
//	receipts      tells the input what the store has; its goroutine may wait for the input
//	reader        runs the spout, on a goroutine of [Source.Read]
//	deadLetters   redrives and discards, on the goroutine of whoever asks
//
// Locks are taken in the order: acker shard or source, state, any other. None is held while the store or a spout is
// waited for. Only typed.go and entrance.go are generic.
package source
