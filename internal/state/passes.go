package state

import (
	"cmp"
	"slices"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/state/table"
)

// This file has the visitor's passes over many cells. They commit along the way, so what they gather stays bounded.

// preloadedPerRead is how many keys to load ahead have their pages read together.
const preloadedPerRead = 1024

// preload activates the keys that are to be loaded ahead, in the partitions that have just been acquired.
func (v *visitor) preload() {
	for _, p := range v.held.list {
		if !p.preloaded && v.cache.upkeep.Preload != nil {
			v.preloadPartition(p)
		}
		p.preloaded = true
	}
}

func (v *visitor) preloadPartition(p *owned) {
	var keys []string
	for key, hash := range v.cache.upkeep.Preload {
		if v.held.of(hash) == p {
			keys = append(keys, key)
		}
	}
	create := func(cell core.Cell) error {
		v.cache.memory.Use(v.call.entry, v.call.Now)
		return cell.Create(&v.call.Call)
	}
	var ahead table.Lookahead
	for some := range slices.Chunk(keys, preloadedPerRead) {
		if !v.makeRoom() {
			return
		}
		for _, key := range some {
			p.Cells.Expect(key, &ahead)
		}
		if v.cache.read() != nil {
			return
		}
		for _, key := range some {
			if err := v.visit(p, key, create); err != nil {
				v.host.Failed("a key could not be loaded ahead", err)
			}
		}
	}
}

// tickIfDue makes the periodic visit to all cells, and returns when the next is.
func (v *visitor) tickIfDue() core.Time {
	every := core.Time(v.cache.upkeep.VisitEvery)
	switch {
	case every == 0:
		return core.Never
	case v.nextTick == 0:
		v.nextTick = v.call.Now + every
	case v.call.Now < v.nextTick:
	case v.held.congested():
		return core.Never // the outboxes wake the task as they drain
	default:
		v.tickAll()
		missed := (v.call.tick() - v.nextTick) / every
		v.nextTick += (missed + 1) * every
	}
	return v.nextTick
}

func (v *visitor) tickAll() {
	tick := func(cell core.Cell) error { return cell.Visit(&v.call.Call) }
	err := v.eachCell(func(p *owned, key string) error {
		if err := v.visit(p, key, tick); err != nil {
			v.host.Failed("the periodic output of a key failed", err)
		}
		return nil
	})
	if err != nil {
		v.host.Failed("the periodic output was cut short", err)
	}
}

// end gives every cell its end of input, those with timers first and in their order.
// A cell is emptied in the commit that has its results, so a run that resumes goes on with the rest.
func (v *visitor) end() error {
	v.preload()
	end := func(cell core.Cell) error { return cell.End(&v.call.Call) }
	for _, p := range v.held.list {
		for clock := range core.Clocks {
			if err := v.endTimers(p, clock, end); err != nil {
				return err
			}
		}
	}
	var err error
	if upkeep := &v.cache.upkeep; upkeep.EndsSilently && !upkeep.Watched {
		v.deleteAll()
	} else {
		err = v.eachCell(func(p *owned, key string) error { return v.visitForResults(p, key, core.Clocks, end) })
	}
	v.commits.flush()
	return cmp.Or(err, v.env.worker.Alive.Err())
}

// deleteAll has the next commit delete all cells, without reading them.
func (v *visitor) deleteAll() {
	v.commits.flush()
	if v.health.broken || !v.env.alive() { // some cells may not have had their timers
		return
	}
	for _, p := range v.held.list {
		for _, e := range slices.Collect(p.Cells.Entries()) {
			v.cache.release(e)
		}
		p.Cells.DeleteAll()
	}
}

// eachCell calls do for the name of every cell. It commits first, so that the pages have them all.
func (v *visitor) eachCell(do func(p *owned, key string) error) error {
	v.commits.flush()
	for _, p := range v.held.list {
		if err := v.eachOf(p, do); err != nil {
			return err
		}
	}
	return v.env.worker.Alive.Err()
}

// eachOf goes through a partition by the page. It stops early if the run ends.
func (v *visitor) eachOf(p *owned, do func(*owned, string) error) error {
	pages := &p.Cells.Pages
	for hash, more := uint64(0), true; more && v.makeRoom() && !p.Gone(); {
		if pages.Want(hash) {
			pages.WantFrom(hash, readAheadBytes)
			if err := v.cache.read(); err != nil {
				return err
			}
		}
		var names []string
		names, hash, more = pages.Names(hash)
		for _, name := range names {
			if !v.makeRoom() {
				return nil
			}
			v.call.entry = nil
			if err := do(p, name); err != nil {
				return err
			}
			if v.call.entry != nil {
				v.cache.save(p, v.call.entry)
			}
		}
	}
	return nil
}
