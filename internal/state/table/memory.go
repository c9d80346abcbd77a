package table

import (
	"iter"

	"github.com/holdfast/holdfast/internal/core"
)

const (
	// entryBytes is about what an active cell costs in memory, besides its name and its contents.
	entryBytes = 320
	// maxWeight is the most that one cell counts for, so that it fits its entry's field.
	maxWeight = 1 << 30
)

func weight(name string, bodyBytes int) int { return entryBytes + len(name) + 2*bodyBytes }

// Memory lists the cells that one task keeps active from one commit to the next, of all its tables, in the
// order of their use. Any other is released as soon as it has been saved, while it is still in the
// processor's cache. The zero Memory is empty.
type Memory struct {
	newest, oldest *Entry
	bytes          int64
}

// Bytes returns about how much memory the entries take, with their cells.
func (m *Memory) Bytes() int64 { return m.bytes }

// Entries yields the entries, from the one that was used last.
func (m *Memory) Entries() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for e := m.newest; e != nil; e = e.older {
			if !yield(e) {
				return
			}
		}
	}
}

// Use keeps an active cell, as the last to be evicted.
func (m *Memory) Use(e *Entry, now core.Time) {
	bytes := max(int(e.bytes), weight(e.key, 0))
	m.remove(e)
	e.used = now
	e.older = m.newest
	m.newest = e
	if e.older != nil {
		e.older.newer = e
	} else {
		m.oldest = e
	}
	m.resize(e, bytes)
}

// Evict offers cells that are not dirty to evict, which may release them, the least recently used first. It goes on
// while the cells take more than room, or have been idle for idleAfter, unless that is zero. It returns when the next
// cell will have been idle for that long, or [core.Never].
func (m *Memory) Evict(room int64, idleAfter, now core.Time, evict func(*Entry)) (next core.Time) {
	for e := m.oldest; e != nil; {
		if m.bytes <= room && idleAfter == 0 {
			break
		}
		if m.bytes <= room && e.used+idleAfter > now {
			return e.used + idleAfter
		}
		newer := e.newer
		if !e.dirty {
			evict(e)
		}
		e = newer
	}
	return core.Never
}

// Keep keeps an active cell, as the first to be evicted, unless it is kept already.
func (m *Memory) Keep(e *Entry) {
	if e.Kept() {
		return
	}
	e.newer = m.oldest
	m.oldest = e
	if e.newer != nil {
		e.newer.older = e
	} else {
		m.newest = e
	}
	m.resize(e, weight(e.key, 0))
}

func (m *Memory) resize(e *Entry, bytes int) {
	bytes = min(bytes, maxWeight)
	m.bytes += int64(bytes) - int64(e.bytes)
	e.bytes = int32(bytes)
}

func (m *Memory) remove(e *Entry) {
	if !e.Kept() {
		return
	}
	if e.newer != nil {
		e.newer.older = e.older
	} else {
		m.newest = e.older
	}
	if e.older != nil {
		e.older.newer = e.newer
	} else {
		m.oldest = e.newer
	}
	e.newer = nil
	e.older = nil
	m.resize(e, 0)
}
