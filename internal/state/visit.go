package state

import (
	"context"
	"strings"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/state/partition"
)

// noResultPrefix begins the id of the dead letter that stands in for results that could not be made. It is stored.
const noResultPrefix = "no result: "

// visitor makes the calls on one task's cells that no tuple causes.
type visitor struct {
	env      *env
	health   *health
	host     Host
	call     *call
	held     *holdings
	cache    *cache
	gathered *gathered
	commits  *committer
	// nextTick is when all cells are next visited, or zero before that has been set.
	nextTick core.Time
}

// visit makes one call on the cell of a key.
func (v *visitor) visit(p *owned, key string, do func(core.Cell) error) error {
	c := v.call
	c.retract()
	if p.Gone() {
		return nil
	}
	v.gathered.calls++
	return v.host.Call(func(ctx context.Context) error {
		c.Context = ctx
		c.Stamp = p.Stamp()
		e, err := v.cache.activate(p, key)
		if err != nil {
			return err
		}
		c.partition = p
		c.entry = e
		c.Key = e.Key()
		if err := do(e.Cell()); err != nil {
			return err
		}
		c.succeed()
		p.Cells.Schedule(e)
		return nil
	})
}

// visitForResults is visit for a call that gives results. After a permanent error, it discards what was due
// by a clock, or all with [core.Clocks], and emits a message that becomes a dead letter in place of the results.
func (v *visitor) visitForResults(p *owned, key string, clock core.Clock, do func(core.Cell) error) error {
	cause := v.visit(p, key, do)
	if !core.IsPermanent(cause) {
		return cause
	}
	v.host.Failed("a result failed for good", cause)
	return v.visit(p, key, func(cell core.Cell) error {
		cell.Discard(&v.call.Call, clock)
		if main := v.env.mainOutput; main >= 0 {
			p.Outboxes[main].Stage(noResult(cause, v.call.Stamp))
		}
		return nil
	})
}

func noResult(cause error, stamp core.Stamp) journal.Message {
	text, _, _ := strings.Cut(cause.Error(), "\n")
	text = text[:min(len(text), core.MaxLabelBytes/2)]
	return journal.Message{About: journal.About{Label: noResultPrefix + text, Stamp: stamp}}
}

// makeRoom commits if much has gathered, and then waits for the store to sync and for the
// outboxes to drain. It reports whether the run is still going.
func (v *visitor) makeRoom() bool {
	alive := v.env.worker.Alive
	if v.gathered.full() {
		v.commits.flush()
		v.cache.evict()
		for v.held.tailsAreFull() && !v.health.broken && core.Sleep(alive, partition.SyncEvery) {
			v.commits.confirm()
		}
		for v.held.congested() && v.env.alive() {
			select {
			case <-v.held.wake:
			case <-alive.Done():
			}
		}
	}
	return !v.health.broken && v.env.alive()
}
