package partition

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/internal/state/table"
	"github.com/holdfast/holdfast/replay"
)

const atRisk = 3 * time.Second

type failer interface {
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// text is a cell that holds a string.
type text struct {
	core.Cell
	value string
}

func (*text) Due() core.Timers                    { return core.Timers{} }
func (*text) Recycle()                            {}
func (c *text) Append(dst []byte) ([]byte, error) { return append(dst, c.value...), nil }

// version is all that a store has after one write.
type version struct {
	entries map[string][]byte
	at      time.Time
}

// owner does for a partition what package state does, on a store that can go back to any of its versions.
type owner struct {
	t      failer
	p      *Partition
	memory *table.Memory
	epoch  uint64
	now    time.Time

	versions []version
	// refusing says that the store has lost a write, and takes only one that restores.
	refusing bool
	// pushed has the payloads that have been passed on, by their positions.
	pushed map[uint64]string
	passed uint64
}

func newOwner(t failer) *owner {
	o := &owner{t: t, now: time.Unix(0, 0), versions: []version{{entries: map[string][]byte{}}}, pushed: map[uint64]string{}}
	o.acquire(1<<20, 0)
	return o
}

func (o *owner) stored() map[string][]byte { return o.versions[len(o.versions)-1].entries }

func (o *owner) history() journal.History {
	history, err := journal.DecodeHistory(o.stored()[journal.HeadKey])
	must(o.t, err)
	return history
}

func (o *owner) store(w replay.Write) {
	entries := maps.Clone(o.stored())
	if w.Clear {
		clear(entries)
	}
	for _, key := range w.Deletes {
		delete(entries, key)
	}
	for _, put := range w.Puts {
		entries[put.Key] = slices.Clone(put.Value)
	}
	o.versions = append(o.versions, version{entries, o.now})
	o.refusing = false
}

// rollBack loses up to n of the writes that are younger than a span.
func (o *owner) rollBack(n int, span time.Duration) {
	for ; n > 0 && len(o.versions) > 1 && o.now.Sub(o.versions[len(o.versions)-1].at) < span; n-- {
		o.versions = o.versions[:len(o.versions)-1]
		o.refusing = true
	}
}

// load reads a partition as a new owner does, with some bytes' worth of its pages.
func (o *owner) load(room, warmBytes int) *Partition {
	p := New(0, room, []string{"out"})
	if o.stored()[journal.HeadKey] == nil {
		return p
	}
	keys, err := p.LoadHead(o.stored()[journal.HeadKey])
	must(o.t, err)
	for _, key := range slices.Sorted(maps.Keys(o.stored())) {
		if slices.ContainsFunc(LoadedKinds, func(kind journal.Kind) bool { return kind.Has(key) }) {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		must(o.t, p.Load(replay.Entry{Key: key, Value: o.stored()[key]}))
	}
	p.Cells.Pages.WantFrom(0, warmBytes)
	must(o.t, p.Cells.Pages.Adopt(o.get(p.Cells.Pages.Wanted())))
	return p
}

func (o *owner) get(keys []string) (values [][]byte) {
	for _, key := range keys {
		values = append(values, o.stored()[key])
	}
	return values
}

// read reads the pages that are wanted.
func (o *owner) read() error {
	keys := o.p.Cells.Pages.Wanted()
	if len(keys) == 0 {
		return nil
	}
	return o.p.Adopt(keys, o.get(keys), o.stored()[journal.HeadKey])
}

func (o *owner) acquire(room, warmBytes int) {
	o.p = o.load(room, warmBytes)
	o.epoch++
	found := o.p.TakeOver(Claim{Epoch: o.epoch, AtRisk: atRisk})
	for _, key := range found.Unsynced {
		o.p.Tail().Keep(found.Revision, string(key), o.stored()[string(key)])
	}
	o.store(replay.Write{Puts: []replay.Entry{{Key: journal.HeadKey, Value: o.p.Head()}}})
	o.p.Tail().Confirm(found.Revision, o.now, o.now)
	o.p.Outboxes[0].Blank = func() *pending.Messages { return new(pending.Messages) }
	must(o.t, o.p.Resume(0, o.passed, o.push))
	o.memory = new(table.Memory)
	o.p.Cells.Attach(o.memory, "")
}

func (o *owner) push(s Segment) (int, error) {
	segment, err := journal.DecodeSegment(s.Value)
	messages := segment.Messages
	for i, m := range messages {
		o.pushed[s.First+uint64(i)] = string(m.Payload)
	}
	return len(messages), err
}

func (o *owner) activate(key string) (*table.Entry, error) {
	e, found := o.p.Cells.Entry(key)
	if e == nil {
		if err := o.read(); err != nil {
			return nil, err
		}
		e, found = o.p.Cells.Entry(key)
	}
	if e.Cell() == nil {
		e.Activate(&text{value: string(found.Body)})
		if key < "e" {
			o.memory.Keep(e)
		}
	}
	return e, nil
}

// set changes a cell, and returns what it had. An empty value deletes it.
func (o *owner) set(key, value string) (old string) {
	e, err := o.activate(key)
	must(o.t, err)
	if !e.Dirty() {
		o.p.Cells.Touch(e)
	}
	cell := e.Cell().(*text)
	old, cell.value = cell.value, value
	return old
}

func (o *owner) evict(room int) {
	o.memory.Evict(int64(room), 0, 1, (*table.Entry).Release)
	o.p.EvictPages(room)
}

// write makes one write, and reports whether the store has confirmed it.
func (o *owner) write() (bool, error) {
	o.p.Cells.Log.WantSwept()
	if err := o.read(); err != nil {
		return false, err
	}
	o.p.Probe()
	o.p.Outboxes[0].Pass(o.passed)
	w, err := o.p.NextWrite(core.Epoch + core.Time(o.now.UnixNano()))
	must(o.t, err)
	if o.refusing && !w.Restore {
		o.p.RolledBack()
		return false, nil
	}
	if w.Partial() && !w.Covers(o.history(), o.epoch) {
		return false, LostError{}
	}
	o.store(w.Write)
	for _, s := range w.Emits[0] {
		_, err := o.push(s)
		must(o.t, err)
	}
	o.p.Confirmed(w, o.now, o.now)
	for _, name := range w.Emptied {
		o.p.Cells.Emptied(name).Release()
	}
	return true, nil
}

func (o *owner) flush() error {
	for {
		if confirmed, err := o.write(); confirmed || err != nil {
			return err
		}
	}
}

// contents returns the cells in the store, and the messages in its outbox by their positions.
func (o *owner) contents() (cells map[string]string, outbox map[uint64]string) {
	cells = map[string]string{}
	stored := o.load(1<<20, 1<<20).Cells
	stored.Attach(new(table.Memory), "")
	for hash, more := uint64(0), true; more; {
		var names []string
		names, hash, more = stored.Pages.Names(hash)
		for _, name := range names {
			_, found := stored.Entry(name)
			cells[name] = string(found.Body)
		}
	}
	reader := owner{pushed: map[uint64]string{}}
	for key, value := range o.stored() {
		if journal.OutboxKind.Has(key) {
			_, first, err := journal.ParseOutboxKey(key)
			must(o.t, err)
			_, err = reader.push(Segment{First: first, Value: value})
			must(o.t, err)
		}
	}
	return cells, reader.pushed
}

func TestTheStoreAgreesWithAMapThroughEvictionsRollbacksAndHandOvers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := newOwner(t)
		rooms := rapid.SampledFrom([]int{0, 100, 400, 1 << 20})
		o.acquire(rooms.Draw(t, "room"), 0)
		cells := map[string]string{}
		var emitted []string
		set := func(t *rapid.T) {
			key := rapid.SampledFrom([]string{"a", "b", "c", "d", "e", "f", "g", "h"}).Draw(t, "key")
			value := rapid.SampledFrom([]string{"", "", "x", "y", "fills half a page", "is larger than the smallest page is"}).Draw(t, "value")
			if old := o.set(key, value); old != cells[key] {
				t.Fatalf("key %s had %q, want %q", key, old, cells[key])
			}
			cells[key] = value
			if value == "" {
				delete(cells, key)
			}
		}
		flush := func(t *rapid.T) {
			must(t, o.flush())
			stored, outbox := o.contents()
			if !maps.Equal(stored, cells) || o.p.Cells.Log.Head().Cells != int64(len(cells)) {
				t.Fatalf("the store has %v, counted as %d, want %v", stored, o.p.Cells.Log.Head().Cells, cells)
			}
			if keys := slices.Collect(maps.Keys(o.stored())); len(cells) == 0 && slices.ContainsFunc(keys, journal.CellKind.Has) {
				t.Fatalf("there is no cell, and the store has %q", keys)
			}
			for i, payload := range emitted {
				position := uint64(i + 1)
				if o.pushed[position] != payload || position > o.passed && outbox[position] != payload {
					t.Fatalf("message %d is missing: pushed %v, stored %v", position, o.pushed, outbox)
				}
			}
			if o.passed == uint64(len(emitted)) && len(outbox) > 0 {
				t.Fatalf("the cursor has passed all, and the outbox has %v", outbox)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"set": set, "set again": set, "flush": flush,
			"write once": func(t *rapid.T) {
				_, err := o.write()
				must(t, err)
			},
			"emit": func(*rapid.T) {
				emitted = append(emitted, strconv.Itoa(len(emitted)))
				o.p.Outboxes[0].Stage(journal.Message{Payload: []byte(emitted[len(emitted)-1])})
			},
			"pass":  func(t *rapid.T) { o.passed = rapid.Uint64Range(o.passed, uint64(len(o.pushed))).Draw(t, "position") },
			"evict": func(t *rapid.T) { o.evict(rapid.IntRange(0, 900).Draw(t, "room")) },
			"wait": func(t *rapid.T) {
				o.now = o.now.Add(time.Duration(rapid.IntRange(1, 3).Draw(t, "seconds")) * time.Second)
			},
			"roll back": func(t *rapid.T) { o.rollBack(rapid.IntRange(1, 6).Draw(t, "writes"), atRisk) },
			"hand over": func(t *rapid.T) {
				o.p.Leave()
				flush(t)
				o.acquire(rooms.Draw(t, "room"), rapid.IntRange(0, 1200).Draw(t, "bytes read ahead"))
			},
		})
		flush(t)
	})
}

func TestAStoreThatLosesSyncedWritesIsRestoredOnlyIfAllCellsAreInMemory(t *testing.T) {
	loseAll := func(room int) *owner {
		o := newOwner(t)
		o.acquire(room, 0)
		o.set("a", "x")
		must(t, o.flush())
		o.now = o.now.Add(atRisk)
		must(t, o.flush())
		o.evict(room)
		o.rollBack(len(o.versions), time.Hour)
		return o
	}
	whole := loseAll(1 << 20)
	must(t, whole.flush())
	if cells, _ := whole.contents(); cells["a"] != "x" {
		t.Errorf("the store has %v", cells)
	}
	if err := loseAll(0).flush(); !errors.Is(err, replay.ErrRolledBack) {
		t.Errorf("a write: got %v", err)
	}
	if _, err := loseAll(0).activate("a"); !errors.Is(err, replay.ErrRolledBack) {
		t.Errorf("a read: got %v", err)
	}
}

func TestACellThatEndsAsItWasNeedsNoWrite(t *testing.T) {
	o := newOwner(t)
	o.set("a", "x")
	must(t, o.flush())
	o.set("a", "y")
	o.set("a", "x")
	o.set("b", "")
	w, err := o.p.NextWrite(1)
	must(t, err)
	if w.Needed() || len(w.Emptied) != 1 {
		t.Errorf("the write puts %v, and has emptied %d cells", w.Puts, len(w.Emptied))
	}
}
