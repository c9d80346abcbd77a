package state

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/state/table"
)

// readAheadBytes is the memory that the pages take which are read together before they are needed.
const readAheadBytes = 2 << 20

// cache brings one task's cells and pages into memory, and takes them out.
type cache struct {
	env      *env
	health   *health
	host     Host
	logic    core.Logic
	upkeep   core.Upkeep
	call     *call
	held     *holdings
	gathered *gathered
	memory   table.Memory
	targets  targets
}

// activate returns the entry of a cell, which is ready for a call and is in the next commit.
func (c *cache) activate(p *owned, name string) (*table.Entry, error) {
	e, stored := p.Cells.Entry(name)
	if e == nil {
		if err := c.read(); err != nil {
			return nil, err
		}
		e, stored = p.Cells.Entry(name)
	}
	if e.Cell() == nil {
		cell, err := c.logic.Open(&c.call.Call, e.Key(), stored)
		if err != nil {
			e.ReleaseIfIdle()
			return nil, err
		}
		e.Activate(cell)
		if c.upkeep.Watched {
			c.memory.Keep(e)
		}
	}
	if !e.Dirty() {
		p.Cells.Touch(e)
		c.gathered.cells++
	}
	return e, nil
}

// read reads the pages that are wanted, with one call to the store for each
// partition. It waits out an outage. Any other error ends the run.
func (c *cache) read() (err error) {
	var reads []*pageRead
	for _, p := range c.held.list {
		if keys := p.Cells.Pages.Wanted(); len(keys) > 0 {
			reads = append(reads, &pageRead{from: p, keys: keys})
		}
	}
	if len(reads) == 0 {
		return nil
	}
	var group errgroup.Group
	for _, r := range reads {
		group.Go(func() error { return r.fetch(c.env.worker.Alive, c.env) })
	}
	c.host.Block(func() { err = group.Wait() })
	for _, r := range reads {
		if err == nil {
			c.gathered.readBytes += r.bytes()
			err = r.adopt()
		}
	}
	if err != nil {
		c.health.giveUp(err)
	}
	return err
}

// readSwept reads the pages that the next commit is to write.
func (c *cache) readSwept() error {
	if c.held.whole() {
		return nil
	}
	for _, p := range c.held.list {
		if p.Cells.Changed() {
			p.Cells.Log.WantSwept()
		}
	}
	return c.read()
}

// warm reads some of the pages that a new owner has left in the store, for as
// long as there is room. It returns when it must be called again.
func (c *cache) warm() (next core.Time) {
	for _, p := range c.held.list {
		if !p.cold {
			continue
		}
		p.wantCold(min(readAheadBytes, c.pageRoom()/4*3-c.pageBytes()))
		_ = c.read() // it ends the run if it fails
		return c.call.Now
	}
	return core.Never
}

func (c *cache) room() int { return c.env.settings.MemoryBytes / c.env.tasks }

// pageRoom returns the memory that the active cells leave to the pages.
func (c *cache) pageRoom() int { return max(c.room()-int(c.memory.Bytes()), 0) }

func (c *cache) pageBytes() (bytes int) {
	for _, p := range c.held.list {
		bytes += p.Cells.Pages.MemoryBytes()
	}
	return bytes
}

// evict makes room, and lets go of idle cells. No commit may be under way, or the
// store might not have the pages yet. It returns when it must be called again.
func (c *cache) evict() (next core.Time) {
	room := int64(c.room() / 2) // the rest is for pages, where a cell takes far less
	next = c.memory.Evict(room, core.Time(c.upkeep.EvictAfter), c.call.Now, c.release)
	if bytes := c.pageBytes(); bytes > c.pageRoom() {
		part := float64(c.pageRoom()) / float64(bytes)
		for _, p := range c.held.list {
			p.EvictPages(int(part * float64(p.Cells.Pages.MemoryBytes())))
		}
	}
	return next
}

// releaseEmptied drops the cells that the store has deleted, unless they have been used again.
func (c *cache) releaseEmptied(p *owned, names []string) {
	for _, name := range names {
		if e := p.Cells.Emptied(name); e != nil {
			c.release(e)
		}
	}
}

// save saves a cell that has had its call, while the processor's cache still has it.
func (c *cache) save(p *owned, e *table.Entry) {
	c.targets.forget()
	p.Cells.Save(e)
}

func (c *cache) release(e *table.Entry) {
	c.passivate(e)
	if len(c.call.traces) > 0 {
		delete(c.call.traces, e)
	}
	e.Release()
}

// drop lets go of all the cells of a partition that is being removed.
func (c *cache) drop(p *owned) {
	c.targets.forget()
	for e := range p.Cells.Entries() {
		c.passivate(e)
		delete(c.call.traces, e)
	}
}

func (c *cache) passivate(e *table.Entry) {
	if e.Cell() == nil || !c.upkeep.Passivates {
		return
	}
	err := c.host.Call(func(ctx context.Context) error {
		c.call.Context = ctx
		c.call.Key = e.Key()
		e.Cell().Passivate(&c.call.Call)
		return nil
	})
	if err != nil {
		c.env.warn("the passivation of a key failed", "error", err)
	}
}
