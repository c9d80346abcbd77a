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

// Memory lists the entries that one task has, of all its tables, in the order
// of their use. The zero Memory is empty.
type Memory struct {
	newest, oldest *Entry
	bytes, entries int64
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

// Use makes an active entry the last to be evicted.
func (m *Memory) Use(e *Entry, now core.Time) {
	bytes := int(e.bytes)
	m.remove(e)
	e.used = now
	e.older = m.newest
	m.newest = e
	if e.older != nil {
		e.older.newer = e
	} else {
		m.oldest = e
	}
	m.entries++
	m.resize(e, bytes)
}

// Room is how many entries a task may have, and how many bytes they may take.
type Room struct{ Entries, Bytes int64 }

// RoomFor returns the part of a task's memory that is for entries. The rest is for pages, where a cell takes
// far less. Watched cells get most of it, and large ones half, since it takes long to activate them again.
func RoomFor(bytes int64, watched bool) Room {
	if watched {
		return Room{Entries: bytes / entryBytes, Bytes: bytes / 4 * 3}
	}
	return Room{Entries: bytes / 8 / entryBytes, Bytes: bytes / 2}
}

// Evict offers cells that are not dirty to evict, which may release them, the least recently used first. It goes on
// while the cells take more than room, or have been idle for idleAfter, unless that is zero. It returns when the next
// cell will have been idle for that long, or [core.Never].
func (m *Memory) Evict(room Room, idleAfter, now core.Time, evict func(*Entry)) (next core.Time) {
	for e := m.oldest; e != nil; {
		fit := m.entries <= room.Entries && m.bytes <= room.Bytes
		if fit && idleAfter == 0 {
			break
		}
		if fit && e.used+idleAfter > now {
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

// add makes an entry the first to be evicted, unless it is in the list already. Its cell's stored form has a size.
func (m *Memory) add(e *Entry, bodyBytes int) {
	if e.bytes > 0 {
		return
	}
	e.newer = m.oldest
	m.oldest = e
	if e.newer != nil {
		e.newer.older = e
	} else {
		m.newest = e
	}
	m.entries++
	m.resize(e, weight(e.key, bodyBytes))
}

func (m *Memory) resize(e *Entry, bytes int) {
	bytes = min(bytes, maxWeight)
	m.bytes += int64(bytes) - int64(e.bytes)
	e.bytes = int32(bytes)
}

func (m *Memory) remove(e *Entry) {
	if e.bytes == 0 {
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
	m.entries--
	m.resize(e, 0)
}
