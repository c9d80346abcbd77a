// Package acker tracks tuple trees in constant space, by Storm's XOR method.
//
// Each edge of a tree has a random-looking 64-bit id, which is XORed into the
// tree twice: when the edge is made, and when its tuple is acked. The sum is
// zero when every edge has been acked, in whatever order, and otherwise with a
// chance of one in 2^64. A tuple's ack carries the edges of its children, so
// the sum cannot pass through zero between a parent and its children.
//
// [Ledger] is the arithmetic alone, with no goroutine, lock or clock. [Pool]
// shards ledgers for concurrent use and runs their deadlines. Neither needs the
// rest of holdfast.
package acker
