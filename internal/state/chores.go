package state

import (
	"time"

	"github.com/holdfast/holdfast/internal/core"
)

const (
	// probeEvery is how soon an idle partition finds out that the store has rolled back.
	probeEvery = 5 * time.Second
	// sweepEvery is how often a record goes on with what a trim has left, while the floors stand still.
	sweepEvery = 250 * time.Millisecond
)

// chores is what a task does for its partitions between two commits, apart from calls of the user's code.
// Each method takes the time, and returns when it must be called again.
type chores struct {
	signals *signals
	held    *holdings
	// onTrim hears that the records have been trimmed or swept.
	onTrim func(*Floors)

	nextProbe, nextSweep core.Time
	// doubts is the engine's count as of the last probe.
	doubts int64
}

// probe has the partitions find out whether the store still has them, at an interval or when the engine doubts it.
func (c *chores) probe(now core.Time) (next core.Time) {
	if doubts := c.signals.doubts.Load(); now >= c.nextProbe || doubts != c.doubts {
		c.doubts = doubts
		c.nextProbe = now + core.Time(probeEvery)
		c.held.probe()
	}
	return c.nextProbe
}

// trim drops from the records what has settled.
func (c *chores) trim(now core.Time) (next core.Time) {
	floors := c.signals.floors.Load()
	sweep := now >= c.nextSweep
	unswept, changed := false, false
	for _, p := range c.held.list {
		trimmed := p.Record.Trim(floors)
		if sweep && !trimmed {
			p.Record.Sweep()
		}
		if sweep || trimmed {
			c.nextSweep = now + core.Time(sweepEvery)
			changed = true
		}
		unswept = unswept || !p.Record.Swept()
	}
	if changed {
		c.onTrim(floors)
	}
	if !unswept {
		return core.Never
	}
	return c.nextSweep
}

// syncTails has each partition with a tail write, if it has not for a while.
func (c *chores) syncTails(now core.Time) (next core.Time) {
	next = core.Never
	for _, p := range c.held.list {
		next = min(next, p.SyncTail(now))
	}
	return next
}
