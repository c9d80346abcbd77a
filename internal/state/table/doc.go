// Package table is the cells of a state's partition: how they are found by their names, which have
// changed, when they are due, how they are stored, and which leave memory first.
//
// It is pure, and all of it belongs to the goroutine of one task. It alone turns cells into entries of
// the store and back, so nothing else depends on how they are laid out there or in memory.
//
// # In memory
//
// A cell at rest is a record: some bytes in a page, with no pointer and no timer of its own. A page has the cells
// whose names hash to one range, and knows when the first of them is due. It is the unit of reading and of eviction.
// A cell that is in use also has an [Entry], with the typed form that calls can change. A commit saves that as a record,
// and releases the entry unless a [Memory] keeps it.
//
// # In the store
//
// A commit appends the records that have changed to a log, as one segment. Once the log is a few times as large as the
// pages, a sweep writes the pages that have changed, a few with each commit, and then deletes the segments from before it
// began. A directory lists the stored pages, and the head has the counts and the extent of the log.
//
// Every record that the log has and its stored page has not is in memory, and is marked as changed. So a page can be
// evicted without a write: it keeps those records, and is then incomplete. A new owner reads the directory and the
// log, and begins with pages that are all incomplete. A partition with no cells has nothing in the store.
package table
