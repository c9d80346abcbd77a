// Package state keeps the durable state of stateful bolts.
//
// Such a bolt is a sink to the trees above it, and a spout to those below. Its
// keys hash to a fixed number of partitions, and each task has a [Share] of those.
// A commit makes one write to each partition that has changed, with its cells,
// the record of the tuples that were applied, and what they emitted. Then the
// tuples are acked. The task goes on meanwhile, and all that it does is in the next commit.
//
// What is emitted stays in the partition's outbox, which is the input of an
// ordinary source with positions, until that source's cursor has passed it.
//
// The decisions are in two pure packages: table has the cells, with their timers, their stored form and their
// eviction, and partition has what a write carries and what is kept against a rollback. This package carries
// them out. A share is made of:
//
//	locator    finds the cells of a batch's tuples
//	applier    applies tuples
//	replays    recognises the tuples that have been applied before, and records the others
//	talks      asks the other tasks about replays, and answers them
//	visitor    makes the calls that no tuple causes: timers, ticks, and the end of input
//	cache      brings cells into memory, and takes them out
//	committer  writes, and then acks
//	chores     trims, probes and evicts between two commits
//
// A share and all its parts belong to the goroutine of its task. The engine's goroutines call the [Bolt], which
// reaches the tasks only through signals and orders. A commit's writes have goroutines of
// their own, which touch nothing but their round. Only owned.go and load.go call the store.
package state
