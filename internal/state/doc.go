// Package state keeps the durable state of stateful bolts.
//
// Such a bolt is a sink to the trees above it, and a spout to those below. Its
// keys hash to a fixed number of partitions, and each task has a share of those.
// A commit makes one write to each partition that has changed, with its cells,
// the record of the tuples that were applied, and what they emitted. Then the
// tuples are acked. The task goes on meanwhile, and all that it does is in the next commit.
//
// What is emitted stays in the partition's outbox, which is the input of an
// ordinary source with positions, until that source's cursor has passed it.
package state
