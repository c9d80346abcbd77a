// Package remote carries tuples to the bolts of other workers.
//
// The sending end of a link holds each run of tuples, as a manual bolt would. The
// receiving end opens a tree of its own for the run, as a spout would, and sends
// that tree's verdict back. So every tree is tracked by one worker's acker, a census
// never leaves its worker, and acks go home the way that their tuples came.
// When a link breaks, what it held fails at no cost in attempts.
package remote
