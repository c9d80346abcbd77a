// Package replay is where messages wait until they have settled: the pending
// store, the retry policy, and dead letters.
//
// A [Store] keeps what it has confirmed, and knows nothing of messages: it is a
// set of partitions, each with one owner at a time and atomic writes in sequence.
// [File] needs nothing installed, [Redis] is for production, and [Memory] is for
// tests. [Open] picks one by its address.
package replay
