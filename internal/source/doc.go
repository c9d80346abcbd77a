// Package source sees messages through from their emit to their verdict. A
// source is a spout, or the ticks and end of a bolt, and has partitions.
//
// A message gathers with others in its partition's intake, and they are taken
// together as a segment. The segment is written to the store, unless the input
// has positions, and the pump then opens a tree for each message and delivers
// it. A message that fails or straggles moves to a segment of its own, with a
// record, so that the rest can be dropped.
//
// Each partition has three goroutines: the pump, which may wait for bolts; the
// writer, which may wait for the store; and the notifier, which may wait for
// the spout's callbacks. Verdicts arrive on the goroutines of tasks, and wait
// for none of these. Locks are taken in the order: acker shard, partition, intake.
package source
