package table

import (
	"cmp"
	"math"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
)

// Log decides which segments and pages each write of a table carries, and reads them back for a new owner.
type Log struct {
	pages  *Pages
	limits limits
	head   journal.CellsHead
	// bytes is the size of the stored segments.
	bytes int

	// next has the records of the next segment. The one before had lastBytes.
	next      []byte
	lastBytes int
	// sweep is nil unless one is under way.
	sweep *sweep
}

// sweep is a pass that writes each stale page.
type sweep struct {
	// hash is in the next page to look at.
	hash uint64
	// The segments before the one with the number end are deleted after the sweep. They have some bytes.
	end   uint64
	bytes int
}

// Head returns the table's part of the partition's head, as of the last write.
func (l *Log) Head() journal.CellsHead { return l.head }

// Open takes in the stored head of an empty table, and returns the keys of the entries that [Log.Load] needs.
func (l *Log) Open(head journal.CellsHead) (keys []string) {
	l.head = head
	if head.HasDirectory {
		keys = append(keys, journal.DirectoryKey)
	}
	for number := head.FirstSegment; number < head.NextSegment; number++ {
		keys = append(keys, journal.LogKind.Key(number))
	}
	return keys
}

// Load takes in one of the entries that Open has named, in their order.
func (l *Log) Load(stored replay.Entry) error {
	if stored.Key == journal.DirectoryKey {
		pages, err := decodeDirectory(stored.Value)
		if err == nil {
			l.pages.reset(pages...)
		}
		return err
	}
	data, err := verifyRecords(stored.Value, changedFlag)
	if err != nil {
		return err
	}
	l.bytes += len(stored.Value)
	for r := range (&records{data: data}).all() {
		l.replay(r)
	}
	return nil
}

// replay puts a record in its page. The stored page may have it already, or a later one that is also in the log.
func (l *Log) replay(r record) {
	hash := hashOf(r.name())
	p := l.pages.of(hash)
	l.pages.put(p, hash, r)
	for clock := range core.Clocks {
		l.pages.lowerDue(p, clock, r.dueBy(clock))
	}
}

// add puts a cell in its page and in the next segment, unless the page has it like that.
func (l *Log) add(p *page, hash uint64, cell journal.Cell) {
	start := len(l.next)
	l.next = appendRecord(l.next, cell.Key, cell.Body, cell.Due)
	if !l.pages.put(p, hash, l.next[start:]) {
		l.next = l.next[:start]
	}
}

// takeSegment returns the stored form of the next segment, or nil if that has no records.
func (l *Log) takeSegment() []byte {
	if len(l.next) == 0 {
		return nil
	}
	segment := journal.End(append(journal.Begin(len(l.next)), l.next...))
	l.lastBytes = len(segment)
	l.next = l.next[:0]
	if cap(l.next) > l.limits.sweepBytes {
		l.next = nil
	}
	return segment
}

// collect adds the next segment to the write of a revision, with a step of the sweep if one is due.
func (l *Log) collect(w *replay.Write, revision uint64) {
	segment := l.takeSegment()
	if segment == nil {
		return
	}
	number := l.head.NextSegment
	l.bytes += len(segment)
	if l.sweep == nil && l.tooLong() {
		l.sweep = &sweep{end: number + 1, bytes: l.bytes}
	}
	if l.sweep != nil && l.step(w, revision) {
		l.dropSegments(w, l.sweep.end)
		l.bytes -= l.sweep.bytes
		l.sweep = nil
	}
	if l.head.FirstSegment <= number { // or else a sweep has begun and ended in this write
		l.putSegment(w, segment)
	}
}

func (l *Log) putSegment(w *replay.Write, segment []byte) {
	w.Puts = append(w.Puts, replay.Entry{Key: journal.LogKind.Key(l.head.NextSegment), Value: segment})
	l.head.NextSegment++
}

// dropSegments deletes the segments before a number.
func (l *Log) dropSegments(w *replay.Write, end uint64) {
	for number := l.head.FirstSegment; number < min(end, l.head.NextSegment); number++ {
		w.Deletes = append(w.Deletes, journal.LogKind.Key(number))
	}
	l.head.FirstSegment = end
	l.head.NextSegment = max(l.head.NextSegment, end)
}

// dropAllSegments deletes the log, and forgets the next segment.
func (l *Log) dropAllSegments(w *replay.Write) {
	l.dropSegments(w, l.head.NextSegment)
	l.bytes = 0
	l.next = nil
	l.sweep = nil
}

func (l *Log) tooLong() bool {
	limit := min(max(logPerPage*l.pages.totals.storedBytes, minLogBytes), l.limits.logBytes)
	return l.bytes > limit || l.head.NextSegment-l.head.FirstSegment >= maxSegments
}

// stepBytes returns the size of the pages that one step writes. Each step
// writes the directory too, which must be a small part.
func (l *Log) stepBytes() int {
	return max(l.limits.sweepBytes, sweepPace*l.lastBytes, sweepPace*directoryBytesPerPage*len(l.pages.list))
}

// WantSwept has the next read take the pages that the next step of the sweep needs.
func (l *Log) WantSwept() {
	if l.sweep == nil || l.pages.Whole() {
		return
	}
	room := l.stepBytes()
	for _, p := range l.pages.list[l.pages.indexOf(l.sweep.hash):] {
		if room <= 0 {
			return
		}
		if p.stale {
			l.pages.want(p)
			room -= p.stored.bytes
		}
	}
}

// step writes the next stale pages, up to one that is incomplete. It reports whether it has come to the end.
func (l *Log) step(w *replay.Write, revision uint64) (ended bool) {
	changes := len(w.Puts) + len(w.Deletes)
	i := l.pages.indexOf(l.sweep.hash)
	for room := l.stepBytes(); i < len(l.pages.list) && room > 0; {
		p := l.pages.list[i]
		if !p.stale {
			i++
			continue
		}
		if !p.complete {
			break
		}
		room -= max(p.cellBytes, directoryBytesPerPage)
		i = l.rewrite(w, i, revision)
	}
	if len(w.Puts)+len(w.Deletes) > changes {
		l.putDirectory(w)
	}
	if i == len(l.pages.list) {
		return true
	}
	l.sweep.hash = l.pages.list[i].first
	return false
}

// pageBytes returns the size at which a page is cut up. However little memory there is, it grows with the
// table, or the directory would become larger than the pages.
func (l *Log) pageBytes() int {
	return max(l.limits.pageBytes, min(l.pages.totals.storedBytes/maxSmallPages, maxPageBytes))
}

// rewrite writes the complete page at an index. It cuts it up if it is large, and merges it with those after
// it if they are small. It returns the index of the next page that it has not written.
func (l *Log) rewrite(w *replay.Write, index int, revision uint64) (next int) {
	list := l.pages.list
	bytes := list[index].cellBytes
	for next = index + 1; next < len(list) && list[next].complete; next++ {
		if bytes+list[next].cellBytes > l.pageBytes()/4 {
			break
		}
		bytes += list[next].cellBytes
		l.deletePage(w, list[next])
	}
	if bytes == 0 {
		l.deletePage(w, list[index])
	}
	if next > index+1 || bytes > l.pageBytes() && list[index].cells > 1 {
		cut := recut(list[index:next], l.pageBytes())
		l.pages.replace(index, next, cut)
		next = index + len(cut)
	}
	for _, p := range l.pages.list[index:next] {
		l.putPage(w, p, revision)
	}
	return next
}

func (l *Log) deletePage(w *replay.Write, p *page) {
	if p.stored.bytes > 0 {
		w.Deletes = append(w.Deletes, p.key())
	}
}

// putPage writes a complete page, unless it is empty.
func (l *Log) putPage(w *replay.Write, p *page, revision uint64) {
	l.pages.totals.add(p, -1)
	var value []byte
	value, p.stored = p.encode()
	p.settle()
	l.pages.totals.add(p, +1)
	p.written = revision
	if p.stored.bytes > 0 {
		w.Puts = append(w.Puts, replay.Entry{Key: p.key(), Value: value})
		l.pages.allowEviction(p)
	}
}

func (l *Log) putDirectory(w *replay.Write) {
	w.Puts = append(w.Puts, replay.Entry{Key: journal.DirectoryKey, Value: encodeDirectory(l.pages.list)})
	l.head.HasDirectory = true
}

// restore makes a write carry all that the store may have lost of the table: the pages that were put after
// a revision, or all if the write clears the store. One segment with the other changed records replaces the log.
func (l *Log) restore(w *replay.Write, revision, synced uint64) {
	l.dropAllSegments(w)
	for i := 0; i < len(l.pages.list); {
		if w.Clear || l.pages.list[i].written > synced {
			i = l.rewrite(w, i, revision)
		} else {
			i++
		}
	}
	l.putDirectory(w)
	for _, p := range l.pages.list {
		for r := range p.all() {
			if changed(r) {
				l.next = append(l.next, r...)
			}
		}
	}
	if segment := l.takeSegment(); segment != nil {
		l.bytes = len(segment)
		l.putSegment(w, segment)
	}
}

// clear deletes all that the store has of a table with no cells.
func (l *Log) clear(w *replay.Write) {
	l.dropAllSegments(w)
	for _, p := range l.pages.list {
		l.deletePage(w, p)
	}
	if l.head.HasDirectory {
		w.Deletes = append(w.Deletes, journal.DirectoryKey)
		l.head.HasDirectory = false
	}
	if first := l.pages.list[0]; len(l.pages.list) > 1 || cmp.Or(len(first.data), first.stored.bytes) > 0 {
		l.pages.reset(newPage(0, math.MaxUint64))
	}
}
