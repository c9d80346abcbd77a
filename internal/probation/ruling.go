package probation

import (
	"time"

	"github.com/holdfast/holdfast/tuple"
)

// This file decides who is charged, and who runs again as a suspect.

// Ruling is what becomes of a message that was at a crash, or may have been.
type Ruling uint8

// The rulings.
const (
	// Cleared messages are retried as any other.
	Cleared Ruling = iota
	// Suspected messages run again at once, at no cost to their attempts.
	Suspected
	// Convicted messages are charged with the crash, and run again as suspects if they have attempts left.
	Convicted
)

// Judge decides what the failure of a message means, and reports whether the message is still a suspect.
// It takes the blame off one that was not alone at a crash, and lays a withdrawal on the message's source.
func (c *Case) Judge(seq uint64, failure *tuple.Failure, source string, stage Stage) (suspect bool) {
	switch {
	case failure.Cause == tuple.Crashed:
		if !c.Accuse(seq) {
			failure.Cause = tuple.Lost
		}
		return stage != Off
	case failure.Cause != tuple.Lost:
		return false
	case failure.Err != nil && failure.Err.Error() == ErrWithdrawn.Error(): // another worker sends only the text
		failure.Component = source
		return false
	}
	return c.running.Has(seq)
}

// AtTakeover rules on a record that a new owner has recovered, given the trial that [Reopen] returned.
// A record that was not yet due cannot have been running.
func (c *Case) AtTakeover(crashed Trial, seq uint64, due bool) Ruling {
	switch {
	case crashed.Convicts(seq):
		return Convicted
	case crashed.Has(seq), seq < c.below && due:
		return Suspected
	}
	return Cleared
}

// AfterCrash rules on a message that waits for another attempt, when a worker has died during its trial. Its tree may
// have failed for another reason, and still have had a tuple at that worker. Last is the cause of its latest failure, if any.
func (c *Case) AfterCrash(trial Trial, seq uint64, last tuple.Cause) Ruling {
	c.Accuse(seq)
	if trial.Convicts(seq) && last != "" && last != tuple.Crashed {
		return Convicted
	}
	return Suspected
}

// Follow notes the group's crashes in a row, and reports whether there has been another since the last call.
// With none, the probation is over and the case is closed.
func (c *Case) Follow(crashes int) (another bool) {
	if crashes == 0 {
		*c = Case{staleNotes: c.staleNotes || c.Notes().Known}
	}
	another = crashes > c.crashes
	c.crashes = crashes
	return another
}

// Close is called before each delivery while there is no probation. It reports whether the store must first hear that one has
// ended. Its notes would clear all that is delivered next, and a killer among those would be cleared again after each crash.
func (c *Case) Close() (mustStore bool) {
	if c.Notes().Known {
		c.Follow(0)
	}
	mustStore = c.staleNotes
	c.staleNotes = false
	return mustStore
}

// AccuseOutstanding is for a message whose tree had failed before another worker crashed, and still has tuples out.
// That tree gets no verdict from the crash. It reports whether the message becomes a suspect: those of the running
// trial are ruled on at its end.
func (c *Case) AccuseOutstanding(seq uint64) bool {
	if c.running.Has(seq) {
		return false
	}
	c.Accuse(seq)
	return true
}

// Standing is where a partition stands with its messages.
type Standing struct {
	// Delivers is false once the partition will deliver no more.
	Delivers bool
	// Queued says that a suspect waits to run again. Open says that one waits or is in flight.
	Queued, Open bool
	// NextNew is the number of the next message to have its first delivery, and HasNew says that it is at hand.
	NextNew uint64
	HasNew  bool
	// Rereads says that the input may yet give again what was in flight, and Reading that it has begun to.
	Rereads, Reading bool
	// FreeSince is since when the partition has been this worker's, under the present orders.
	FreeSince time.Time
}

// Unresolved reports whether a message that may have caused the last crash has yet to run through.
func (c *Case) Unresolved(stage Stage, s Standing, now time.Time) bool {
	switch {
	case c.running.Size > 0, c.ending:
		return true
	case !s.Delivers:
		return false
	case s.Queued, s.Open && stage == Watch:
		return true
	case !c.Suspects(s.NextNew, now):
		return false
	}
	return s.HasNew || s.Rereads && c.Awaits(stage, s.Reading, s.FreeSince, now)
}
