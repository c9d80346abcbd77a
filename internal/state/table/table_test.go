package table

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
)

const (
	clock  = core.EventClock
	plenty = 16 << 20
)

type failer interface {
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// alarm is a cell that is due when it is told to be. One with no text is empty.
type alarm struct {
	core.Cell
	at   core.Time
	text string
}

func (a *alarm) Due() core.Timers { return core.Timers{clock: a.at} }
func (*alarm) Recycle()           {}

var shapes = []string{"", "one", "two"}

// shaped is an alarm whose stored form tells which shape it must come back with.
type shaped struct {
	alarm
	shape string
}

func (a *shaped) Append(dst []byte) ([]byte, error) {
	if a.text == "" {
		return dst, nil
	}
	return append(binary.AppendUvarint(dst, uint64(a.at)), a.shape+":"+a.text...), nil
}

// task does for a table what package state does, on a store that is a map.
type task struct {
	*Table
	t        failer
	memory   *Memory
	store    map[string][]byte
	revision uint64
	// shape goes round from 1 to 3, with each takeover.
	shape int
	// pagesRead and bytesWritten count what the store has been asked.
	pagesRead, bytesWritten int
}

func newTask(t failer, room int) *task {
	k := &task{Table: New(room), t: t, store: map[string][]byte{}}
	k.takeOver(room)
	return k
}

// takeOver replaces the table with one that has been loaded from the store, and returns how many bytes that has read.
func (k *task) takeOver(room int) (bytes int) {
	head := k.Log.Head()
	k.Table = New(room)
	for _, key := range k.Log.Open(head) {
		must(k.t, k.Log.Load(replay.Entry{Key: key, Value: k.store[key]}))
		bytes += len(k.store[key])
	}
	k.memory = new(Memory)
	k.shape = k.shape%3 + 1
	k.Attach(k.memory, shapes[k.shape-1])
	return bytes
}

func (k *task) read() {
	var values [][]byte
	for _, key := range k.Pages.Wanted() {
		if k.store[key] == nil {
			k.t.Fatalf("the store has no %s", key)
		}
		values = append(values, k.store[key])
	}
	k.pagesRead += len(values)
	must(k.t, k.Pages.Adopt(values))
}

// change returns a cell, which is dirty.
func (k *task) change(name string) *alarm {
	e, stored := k.Entry(name)
	if e == nil {
		k.read()
		e, stored = k.Entry(name)
	}
	if e.Cell() == nil {
		at, n := binary.Uvarint(stored.Body)
		text, found := strings.CutPrefix(string(stored.Body[n:]), stored.Shape+":")
		if found != (stored.Body != nil) {
			k.t.Fatalf("cell %s has come back as %q with the shape %q", name, stored.Body, stored.Shape)
		}
		e.Activate(&shaped{alarm{at: core.Time(at), text: text}, shapes[k.shape-1]})
	}
	if !e.Dirty() {
		k.Touch(e)
	}
	return &e.Cell().(*shaped).alarm
}

func (k *task) commit() {
	k.Log.WantSwept()
	k.read()
	k.revision++
	var w replay.Write
	found, err := k.Collect(&w, k.revision, k.revision)
	must(k.t, err)
	for _, key := range w.Deletes {
		delete(k.store, key)
	}
	for _, put := range w.Puts {
		k.store[put.Key] = put.Value
		k.bytesWritten += len(put.Value)
	}
	for _, name := range found.Emptied {
		if e := k.Emptied(name); e != nil {
			e.Release()
		}
	}
}

func (k *task) evict(room int) {
	k.memory.Evict(int64(room), 0, 1, (*Entry).Release)
	k.Pages.Evict(room, k.revision, nil)
}

func (k *task) take() (Timer, bool) {
	for {
		timer, found, lacking := k.Timers.Take(clock)
		if !lacking {
			return timer, found
		}
		k.read()
	}
}

func (k *task) names() (all []string) {
	for hash, more := uint64(0), true; more; {
		k.Pages.Want(hash)
		k.read()
		var names []string
		names, hash, more = k.Pages.Names(hash)
		all = append(all, names...)
	}
	slices.Sort(all)
	return all
}

// model is what a table must have.
type model map[string]alarm

func (m model) earliest() (first core.Time, timers int64) {
	first = core.Never
	for _, a := range m {
		if a.at != 0 {
			first = min(first, a.at)
			timers++
		}
	}
	return first, timers
}

// change gives a cell a random value, after it has checked the old one.
func (m model) change(t *rapid.T, k *task, name string) {
	cell := k.change(name)
	if *cell != m[name] {
		t.Fatalf("cell %s is %v, want %v", name, *cell, m[name])
	}
	*cell = alarm{text: strings.Repeat("x", rapid.SampledFrom([]int{0, 1, 1, 2, 40, 600}).Draw(t, "length"))}
	delete(m, name)
	if cell.text != "" {
		cell.at = core.Time(rapid.IntRange(0, 30).Draw(t, "at"))
		m[strings.Clone(name)] = *cell
	}
}

func (m model) fire(t *rapid.T, k *task, until core.Time) {
	k.Advance(core.Timers{clock: until})
	for range rapid.IntRange(1, 20).Draw(t, "timers") {
		first, _ := m.earliest()
		timer, found := k.take()
		if found != (first <= until) || found && m[timer.Entry.Key()].at != first {
			t.Fatalf("by %d of %v: found %v, at %d", until, m, found, timer.at)
		}
		if !found {
			return
		}
		m.change(t, k, timer.Entry.Key())
		k.Schedule(timer.Entry)
		k.Timers.Done(clock, timer)
		if rapid.Bool().Draw(t, "save") {
			k.Save(timer.Entry)
		}
	}
}

// check is for when no cell is dirty.
func (m model) check(t *rapid.T, k *task) {
	first, timers := m.earliest()
	if head := k.Log.Head(); head.Cells != int64(len(m)) || head.Timers != timers || k.Timers.Oldest(clock) > first {
		t.Fatalf("the head is %+v and the oldest timer at %d, want %v", head, k.Timers.Oldest(clock), m)
	}
	for e := range k.Entries() {
		if !e.Kept() && e.queued == (core.Timers{}) {
			t.Fatalf("cell %s has an entry for nothing", e.Key())
		}
	}
	var sums totals
	entries := k.Log.Head().NextSegment - k.Log.Head().FirstSegment + uint64(count(k.Log.Head().HasDirectory))
	for _, p := range k.Pages.list {
		sums.add(p, +1)
		entries += uint64(count(p.stored.bytes > 0))
	}
	if sums != k.Pages.totals || uint64(len(k.store)) != entries || len(m) == 0 && entries > 0 {
		t.Fatalf("the totals are %+v, want %+v; the store has %d entries, want %d", k.Pages.totals, sums, len(k.store), entries)
	}
}

func TestCellsAndTimersAgreeWithAMapThroughSweepsEvictionsAndTakeovers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rooms := rapid.SampledFrom([]int{0, 300, 2000, plenty})
		k, m := newTask(t, rooms.Draw(t, "room")), model{}
		change := func(t *rapid.T) {
			for _, n := range rapid.SliceOfN(rapid.IntRange(0, 40), 1, 20).Draw(t, "names") {
				m.change(t, k, strings.Repeat(strconv.Itoa(n), 1+n/38*99))
			}
		}
		commit := func(t *rapid.T) {
			k.commit()
			m.check(t, k)
		}
		list := func(t *rapid.T) {
			commit(t)
			if got, want := k.names(), slices.Sorted(maps.Keys(m)); !slices.Equal(got, want) {
				t.Fatalf("the names are %q, want %q", got, want)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"change": change, "change again": change, "commit": commit, "list": list,
			"fire":  func(t *rapid.T) { m.fire(t, k, core.Time(rapid.IntRange(0, 30).Draw(t, "until"))) },
			"evict": func(t *rapid.T) { k.evict(rooms.Draw(t, "room")) },
			"take over": func(t *rapid.T) {
				commit(t)
				k.takeOver(rooms.Draw(t, "room"))
			},
		})
		list(t)
	})
}

func TestAllCellsAreDeletedWithoutAReadOfTheirPages(t *testing.T) {
	k := newTask(t, 64<<10)
	k.fill(10_000, "value")
	k.takeOver(0)
	k.DeleteAll()
	k.commit()
	if names := k.names(); len(names)+len(k.store)+k.pagesRead > 0 {
		t.Errorf("%d cells and %d entries are left, and %d pages were read", len(names), len(k.store), k.pagesRead)
	}
}

func TestAFailedTimerHoldsEventTimeAndWaitsForItsRetry(t *testing.T) {
	k := newTask(t, plenty)
	timers := &k.Timers
	*k.change("a") = alarm{at: 5, text: "x"}
	k.Advance(core.Timers{clock: 9})
	timer, _ := k.take()
	timers.Failed(clock, timer, 100)
	k.commit()
	k.evict(0)
	timers.Retry(clock, 99)
	if _, found := k.take(); found || timers.Oldest(clock) != 5 || timers.NextAlarm(9) != 100 {
		t.Errorf("before the retry: found %v, oldest %d, alarm %d", found, timers.Oldest(clock), timers.NextAlarm(9))
	}
	timers.Retry(clock, 100)
	if _, found := k.take(); !found {
		t.Error("the timer has not come back")
	}
}

func TestACellHasNoTimerUntilItIsDue(t *testing.T) {
	k := newTask(t, plenty)
	for at := core.Time(10_000); at > 1; at-- {
		*k.change("a") = alarm{at: at, text: "x"}
		k.Advance(core.Timers{clock: 1})
	}
	if n := k.Timers.queues[clock].len(); n > 0 {
		t.Errorf("the cell has %d timers", n)
	}
}

func TestEvictionTakesTheCleanCellsThatWereUsedLongestAgo(t *testing.T) {
	const one = entryBytes + 1
	const all = 4 * one
	for name, c := range map[string]struct {
		room      int64
		idleAfter core.Time
		dirty     string
		evicted   string
		next      core.Time
	}{
		"all fit":             {room: all, next: core.Never},
		"two fit":             {room: 2 * one, evicted: "12", next: core.Never},
		"the oldest is dirty": {room: 2 * one, dirty: "1", evicted: "23", next: core.Never},
		"two are idle":        {room: all, idleAfter: 3, evicted: "12", next: 6},
		"all are idle":        {room: all, idleAfter: 1, evicted: "1234", next: core.Never},
	} {
		t.Run(name, func(t *testing.T) {
			k := newTask(t, plenty)
			for now := 1; now <= 4; now++ {
				e, _ := k.Entry(strconv.Itoa(now))
				k.memory.Use(e, core.Time(now))
			}
			if c.dirty != "" {
				k.change(c.dirty)
			}
			var evicted []byte
			next := k.memory.Evict(c.room, c.idleAfter, 5, func(e *Entry) {
				evicted = append(evicted, e.Key()...)
				e.Release()
			})
			if string(evicted) != c.evicted || next != c.next || k.memory.Bytes() != int64(4-len(evicted))*one {
				t.Errorf("evicted %s, next at %d, with %d bytes left", evicted, next, k.memory.Bytes())
			}
		})
	}
}

// fill gives a table some cells with no timer, of which each commit has a thousand.
func (k *task) fill(cells int, text string) {
	for n := range cells {
		k.change(strconv.Itoa(n)).text = text
		if n%1000 == 999 {
			k.commit()
			k.evict(plenty)
		}
	}
}

func TestATakeoverReadsLittleAndThenOnePageForATimer(t *testing.T) {
	const room, cells = 256 << 10, 100_000
	k := newTask(t, room)
	*k.change("timed") = alarm{at: 5, text: "x"}
	k.fill(cells, "value")
	if bytes, all := k.takeOver(room), k.Pages.totals.storedBytes; bytes > all/4 || k.Log.Head().Cells != cells+1 {
		t.Errorf("the takeover has read %d bytes of %d, and found %d cells", bytes, all, k.Log.Head().Cells)
	}
	k.Advance(core.Timers{clock: 5})
	if timer, found := k.take(); !found || timer.Entry.Key() != "timed" || k.pagesRead != 1 {
		t.Errorf("found %v, after %d pages were read", found, k.pagesRead)
	}
}

func TestASmallCellTakesFewBytesInMemoryAndInWrites(t *testing.T) {
	const cells = 100_000
	k := newTask(t, plenty)
	k.fill(cells, "x")
	k.fill(cells, "y")
	if inMemory, written := k.Pages.MemoryBytes()/cells, k.bytesWritten/(2*cells); inMemory > 30 || written > 40 {
		t.Errorf("a cell takes %d bytes of memory, and a change %d in writes", inMemory, written)
	}
}

func FuzzLoad(f *testing.F) {
	k := newTask(f, 0)
	*k.change("a") = alarm{at: 5, text: "x"}
	k.commit()
	k.store["segment"] = journal.End(appendRecord(journal.Begin(0), "b", []byte("x"), core.Timers{1, 2}))
	for _, value := range k.store {
		body, _ := journal.Verify(value)
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		value := journal.End(append(journal.Begin(0), body...))
		table := New(0)
		errs := []error{
			table.Log.Load(replay.Entry{Key: journal.DirectoryKey, Value: value}),
			table.Log.Load(replay.Entry{Key: journal.LogKind.Key(0), Value: value}),
		}
		table.Pages.list[0].complete = false
		table.Pages.Want(0)
		for _, err := range append(errs, table.Pages.Adopt([][]byte{value})) {
			if err != nil && !errors.Is(err, replay.ErrDamaged) {
				t.Fatal(err)
			}
		}
		table.Pages.Names(0)
	})
}
