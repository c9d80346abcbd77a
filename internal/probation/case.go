package probation

import "time"

const (
	// MaxTrial is the most messages that a trial has.
	MaxTrial = 1024
	// shrink is how many times smaller the trials are in which a trial that crashed is run again.
	shrink = 16

	// guessFor is how long all that an input with positions delivers is suspect, if the store does not
	// know what was in flight beyond its cursor. That was only some tenths of a second's work.
	guessFor = time.Second

	// An input has longWait to emit its suspects again, or shortWait if all
	// the others wait for it, and it may have none.
	shortWait = time.Second
	longWait  = time.Minute
)

// Trial is some messages of one partition that run while nothing else is delivered. The zero Trial is none.
type Trial struct {
	Size  int    `cbor:"size"`
	First uint64 `cbor:"first"`
	Last  uint64 `cbor:"last"`
	// Quiet says that nothing was left running from before, on any worker.
	Quiet bool `cbor:"quiet,omitempty"`
	// Crashes is how many the group had had when the trial began.
	Crashes int `cbor:"crashes,omitempty"`
}

// Has reports whether a message is within the trial's range.
func (t Trial) Has(seq uint64) bool { return t.Size > 0 && t.First <= seq && seq <= t.Last }

// Convicts reports whether a crash during the trial can only be the doing of a message.
func (t Trial) Convicts(seq uint64) bool { return t.Size == 1 && t.Quiet && t.First == seq }

// Notes is what the store has of a [Case], for the partition's next owner.
type Notes struct {
	// Below is above the suspects. Unless Known is set, there may be more from there on.
	Below uint64 `cbor:"below,omitempty"`
	Known bool   `cbor:"known,omitempty"`
	// Narrowed is the latest trial that crashed, and Running the one that is under way.
	Narrowed Trial `cbor:"narrowed,omitzero"`
	Running  Trial `cbor:"running,omitzero"`
}

// Case is what one partition knows of its suspects. The zero Case has none.
type Case struct {
	// below is above the messages that were pending at the takeover, and may have caused the crash before it.
	below uint64
	// accusedBelow is above the messages that have been at a worker when it died.
	accusedBelow uint64
	// reach is above all that has been delivered during the probation.
	reach uint64

	// guessing says that the store did not know how far the suspects go. The guess ends at
	// guessEnds, which is set when the messages below have been delivered.
	guessing  bool
	guessEnds time.Time
	// delivered is the time of the latest delivery.
	delivered time.Time

	narrowed, running Trial
	// ending says that a trial has ended, and that the store may still have it as running.
	ending bool
	// crashes is how many the group had had at the last call of Follow.
	crashes int
	// staleNotes says that the probation is over, and that the store may still have its notes.
	staleNotes bool
}

// Pending is what a partition's new owner has found in the store.
type Pending struct {
	// Next is above the number of every stored message.
	Next uint64
	// Rereads says that the input has positions, and will give more messages that may have been in flight.
	Rereads bool
}

// Reopen takes a case over from the partition's last owner, given the group's crashes in a row by now.
// It also returns the trial that was running at a crash, if there was one.
func Reopen(notes Notes, pending Pending, crashes int) (c Case, crashed Trial) {
	if StageAfter(crashes) == Off {
		return Case{}, Trial{}
	}
	c = Case{below: notes.Below, narrowed: notes.Narrowed}
	if !notes.Known {
		c.below = max(c.below, pending.Next)
		c.guessing = pending.Rereads
	}
	if notes.Running.Size > 0 && notes.Running.Crashes != crashes {
		crashed = notes.Running
		c.narrowed = crashed
	}
	return c, crashed
}

// Below returns the number below which all that was pending at the takeover is suspect.
func (c *Case) Below() uint64 { return c.below }

// Suspects reports whether a message that this owner has yet to deliver is a suspect.
func (c *Case) Suspects(seq uint64, now time.Time) bool { return seq < c.below || c.guesses(now) }

func (c *Case) guesses(now time.Time) bool {
	return c.guessing && (c.guessEnds.IsZero() || now.Before(c.guessEnds))
}

// Deliver notes that all messages below a number have been delivered, or are about to be.
// It reports whether the store must have the case's notes first.
func (c *Case) Deliver(end uint64, now time.Time) (mustStore bool) {
	c.delivered = now
	if c.guesses(now) && end > c.below {
		c.below = end
		if c.guessEnds.IsZero() {
			c.guessEnds = now.Add(guessFor)
		}
	}
	mustStore = end > c.reach
	c.reach = max(c.reach, end)
	return mustStore
}

// Awaits reports whether it is worth waiting for the input to emit a suspect again.
// The partition has been free to run since a time.
func (c *Case) Awaits(stage Stage, reading bool, since, now time.Time) bool {
	wait := longWait
	if !reading || stage == Isolation && c.guessing {
		wait = shortWait
	}
	return now.Sub(since) < wait || now.Sub(c.delivered) < wait
}

// Accuse notes that a message was at a worker when that died, and reports whether it is to be charged.
func (c *Case) Accuse(seq uint64) (guilty bool) {
	c.accusedBelow = max(c.accusedBelow, seq+1)
	if c.running.Has(seq) {
		c.narrowed = c.running
	}
	return c.running.Convicts(seq)
}

// Limits returns how many messages the trial that begins with one may have, and a number that they must be below.
func (c *Case) Limits(first uint64) (size int, end uint64) {
	switch {
	case c.narrowed.Has(first):
		return max(c.narrowed.Size/shrink, 1), c.narrowed.Last + 1
	case c.narrowed.Size > 0 && first < c.narrowed.First:
		return MaxTrial, c.narrowed.First
	}
	return MaxTrial, ^uint64(0)
}

// Begin notes the trial that is about to run.
func (c *Case) Begin(trial Trial) { c.running = trial }

// Running returns the trial that is under way.
func (c *Case) Running() Trial { return c.running }

// End ends the trial, given the group's crashes by now, and reports whether one came during it.
func (c *Case) End(crashes int) (crashed bool) {
	crashed = c.running.Size > 0 && crashes > c.running.Crashes
	if crashed {
		c.narrowed = c.running
	}
	c.running = Trial{}
	c.ending = true
	return crashed
}

// EndStored notes that the store knows of the trial's end. Until then, a crash would be laid on the trial.
func (c *Case) EndStored() { c.ending = false }

// Notes returns what the next owner needs if this one crashes: all that may be in flight is suspect.
func (c *Case) Notes() Notes {
	return Notes{
		Below:    max(c.below, c.accusedBelow, c.reach),
		Known:    c.reach > 0 || c.below > 0 && !c.guessing,
		Narrowed: c.narrowed,
		Running:  c.running,
	}
}

// HandOver returns what the next owner needs if this one gives the partition up in good order.
// Nothing is running then, so nothing can be charged.
func (c *Case) HandOver(now time.Time) Notes {
	return Notes{Below: max(c.below, c.accusedBelow), Known: !c.guesses(now), Narrowed: c.narrowed}
}
