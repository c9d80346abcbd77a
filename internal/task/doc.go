// Package task runs bolts. Each task is one goroutine, which takes batches from
// its bolt's queue, hands them to the bolt's form (each, batch or manual), and
// calls the bolt's hooks in between.
//
// A task takes no lock and reads no clock per tuple. It notes the number of the
// call that it is in, and the engine's watchdog samples that.
package task
