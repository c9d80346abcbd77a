// Package engine runs one worker's part of a wired topology. [Run.Do] is the outline: open, join, run, stop.
//
// The decisions are made by pure packages. The types here are shells that gather the facts for those, own the
// goroutines, and carry the decisions out. Each holds only what it needs, and wire.go puts them together.
//
//	File           Shell            Job                                            Decided by
//	membership.go  membership       joining, the offer of partitions, leaving      recovery
//	start.go       starter          what to keep of an earlier run                 recovery
//	wipe.go        wiper            deleting the rest for good                     recovery
//	handover.go    mover            taking partitions on, and handing them over    placement
//	routing.go     routing, links   where tuples go under each view                placement
//	probation.go   probationer      the search for a message that kills workers    turns
//	report.go      reporter         notes to the other workers, and watermarks     progress
//	floors.go      floorExchange    which messages have settled for good           progress
//	replays.go     replayNotes      what the tasks of a state ask about replays    applied
//	finish.go      finisher         the end of a bounded run                       progress
//	stop.go        stopper          the stages of a stop
//	departure.go   departure        how long a worker that has drained must stay   placement
//	loss.go        losses           a store that has gone back in time             recovery
//	watch.go       flusher          flushes and the watchdog
//	status.go      monitor          the admin API, with where.go and deadletters.go
//
// The goroutine that calls Do starts, finishes and stops the run. All other goroutines but the spouts' are helpers,
// which end when the worker's Alive does. Do waits for them, so none outlives it.
package engine
