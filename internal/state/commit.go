package state

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// committer makes one task's commits, one at a time, and deals with what the store answers.
type committer struct {
	env      *env
	signals  *signals
	health   *health
	call     *call
	held     *holdings
	cache    *cache
	gathered *gathered
	// onEnd hears of the end of each round.
	onEnd func(succeeded bool)

	acks heldAcks
	// current is the round that is under way, if any.
	current *round
	// notBefore spaces out the commits.
	notBefore core.Time
	count     int64
	// fenced has the copies of the partitions that another worker has taken, until the engine releases them.
	fenced map[int][]journal.Copy
}

// start begins a round, and reports whether it is under way. A round with nothing to write ends at once.
func (c *committer) start() bool {
	if c.cache.readSwept() != nil {
		return false
	}
	r := c.collect()
	if r == nil {
		return false
	}
	r.acks = c.acks.beginCommit()
	c.current = r
	w := c.env.worker
	if len(r.writes) == 0 {
		r.run(w.Alive, w)
		c.end()
		return false
	}
	go func() {
		r.run(w.Alive, w)
		c.held.wake.Raise()
	}()
	return true
}

// collect takes all that has changed. It returns nil if that cannot be stored, which ends the run.
func (c *committer) collect() *round {
	c.call.retract()
	c.cache.targets.forget()
	r := &round{done: make(chan struct{})}
	above := *c.signals.mark.Load()
	cells, bytes := 0, 0
	for _, p := range c.held.list {
		p.notePassed()
		w, err := p.NextWrite(c.call.Now)
		if err != nil {
			c.health.giveUp(err)
			return nil
		}
		if w.Needed() {
			r.writes = append(r.writes, &write{Write: w, to: p})
			cells += w.Saved
			bytes += w.Bytes
		} else {
			c.cache.releaseEmptied(p, w.Emptied)
		}
		r.addMarks(p, above)
	}
	r.pause = c.gathered.commit(cells, bytes)
	return r
}

// pausing reports whether the next commit should wait for more tuples.
func (c *committer) pausing(now core.Time) bool {
	return now < c.notBefore && !c.gathered.full() && int64(2*c.env.worker.Trees.Len()) < c.env.config.MaxMessages
}

// idle reports whether no round is under way, and deals with one that has just ended.
func (c *committer) idle() bool {
	if c.current != nil && c.current.ended() {
		c.end()
	}
	return c.current == nil
}

// await returns when no round is under way.
func (c *committer) await() {
	if c.current != nil {
		<-c.current.done
		c.end()
	}
}

// flush returns once the store has everything, or the run has given up.
func (c *committer) flush() {
	c.await()
	for !c.health.broken && c.start() {
		c.await()
	}
}

// confirm is flush, with a write of each partition that the store could have lost.
func (c *committer) confirm() {
	c.await()
	c.held.probe()
	c.flush()
}

// flushLast is flush for when the task has ended, and its worker may have too.
func (c *committer) flushLast(ctx context.Context) error {
	for {
		r := c.collect()
		if r == nil || len(r.writes) == 0 {
			return nil
		}
		r.run(ctx, c.env.worker)
		for _, w := range r.writes {
			c.conclude(w)
		}
		if c.health.broken {
			return r.err()
		}
	}
}

// end deals with the current round, which has ended.
func (c *committer) end() {
	r := c.current
	c.current = nil
	c.acks.endCommit(r.err() == nil)
	for _, w := range r.writes {
		c.conclude(w)
	}
	if len(r.writes) > 0 {
		c.count++
		c.notBefore = c.call.tick() + core.Time(r.pause)
	}
	c.onEnd(r.err() == nil)
}

// conclude deals with the store's answer to a write.
func (c *committer) conclude(w *write) {
	p := w.to
	config := &c.env.config
	switch {
	case w.err == nil:
		revised := p.Confirmed(w.Write, w.sentAt, time.Now())
		if revised {
			config.Revised()
		}
		c.cache.releaseEmptied(p, w.Emptied)
	case errors.Is(w.err, replay.ErrRolledBack) && !w.Restore:
		c.env.warn("the store has lost writes that it had confirmed, and they are being written again")
		p.RolledBack()
		config.RolledBack()
	case errors.Is(w.err, replay.ErrFenced) && config.Fenced != nil:
		c.fenced[p.Index] = []journal.Copy{p.confirmedCopy()}
		c.remove(p)
		c.loseAcks()
		config.Fenced(c.env.storedName(), strconv.Itoa(p.Index))
	default:
		c.health.giveUp(w.err)
	}
}

// handOver gives a partition up, and returns a copy of it. If that is orderly, it first makes
// a last write, which also finds out whether the store still has the earlier ones.
func (c *committer) handOver(index int, orderly bool) []journal.Copy {
	c.await()
	p := c.held.byIndex[index]
	if p != nil && orderly {
		p.Leave()
		p.Probe()
		c.flush()
	}
	if p == nil || p.Gone() { // it has been fenced
		copies := c.fenced[index]
		delete(c.fenced, index)
		return copies
	}
	kept := p.confirmedCopy()
	if orderly && !c.health.broken {
		kept = p.restorableCopy(c.env, c.call.Now)
	}
	c.remove(p)
	if !orderly {
		c.loseAcks()
	}
	return []journal.Copy{kept}
}

// remove forgets a partition. No round may be under way.
func (c *committer) remove(p *owned) {
	c.call.retract()
	c.signals.ready[p.Index].Store(false)
	c.held.remove(p)
	c.cache.drop(p)
	p.Remove()
}

// loseAcks has all tuples replayed whose acks are held, since some were for a partition that is gone.
func (c *committer) loseAcks() {
	failure := &tuple.Failure{Cause: tuple.Lost, Component: c.env.bolt, Err: ErrElsewhere}
	c.env.worker.Trees.Lose(failure, c.acks.take()...)
}
