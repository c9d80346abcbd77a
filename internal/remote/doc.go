// Package remote carries tuples to the bolts of other workers.
//
// The sending end of a link holds the tuples that it has sent, as a manual bolt would. The receiving
// end opens a tree of its own for the consecutive tuples of each tree, as a spout would, and sends
// that tree's verdict back. So every tree is tracked by one worker's acker, a census
// never leaves its worker, and acks go home the way that their tuples came.
// When a link breaks, what it held fails at no cost in attempts.
//
// Each bolt has a [Router], which turns a view of the group into a plan, and that into a table for the bolt's
// senders. A goroutine sends the tuples of each lane that leads to another worker. For a stateful bolt, one
// more reroutes the tuples that reach a task which does not hold their partition.
package remote
