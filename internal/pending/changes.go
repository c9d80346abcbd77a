package pending

import (
	"maps"
	"slices"

	"github.com/holdfast/holdfast/internal/journal"
)

// Urgency is how soon the store must hear of the changes.
type Urgency uint8

// The urgencies, in rising order.
const (
	Unchanged Urgency = iota
	// Lazy changes keep no message safe. They may wait a little for a write to ride on.
	Lazy
	Urgent
)

// Changes is what the next write must carry, besides the cursor.
type Changes struct {
	// ignored is set if the partition has no store.
	ignored bool
	urgency Urgency
	dropped []uint64
	records map[uint64]*Segment
}

// Urgency returns how soon the next write is due.
func (c *Changes) Urgency() Urgency { return c.urgency }

// Note asks for a write, whether or not anything has changed.
func (c *Changes) Note(urgency Urgency) {
	if !c.ignored {
		c.urgency = max(c.urgency, urgency)
	}
}

// Records returns how many records have changed.
func (c *Changes) Records() int { return len(c.records) }

// Take hands the changes to a write. It returns the first numbers of the stored segments to delete, which are
// valid until the next change, and appends the records to bring up to date. See [Segment.TakeUpdate].
func (c *Changes) Take(records []*Segment) (dropped []uint64, _ []*Segment) {
	dropped = c.dropped
	records = slices.Grow(records, len(c.records))
	records = slices.AppendSeq(records, maps.Values(c.records))
	c.urgency = Unchanged
	c.dropped = c.dropped[:0]
	clear(c.records)
	return dropped, records
}

func (c *Changes) drop(s *Segment) {
	if s.inWindow.stored {
		c.dropped = append(c.dropped, s.first)
	}
	c.Note(Lazy)
}

// touch notes that a record has changed. A first failure can wait, since its
// message is still in its segment, and will most likely complete before the write.
func (c *Changes) touch(s *Segment) {
	switch {
	case c.ignored:
	case s.open == 0 && s.record.stored == "":
		if c.records[s.first] == s {
			delete(c.records, s.first)
		}
	case s.record.final != nil || s.record.charged > 1:
		c.records[s.first] = s
		c.Note(Urgent)
	default:
		c.records[s.first] = s
		c.Note(Lazy)
	}
}

// erase has the next write delete the entry of a message that is not pending.
func (c *Changes) erase(kind journal.Kind, seq uint64) {
	c.touch(&Segment{first: seq, record: &Record{stored: kind}})
}

// Update is what a write does for a message that has a record, or had one.
type Update struct {
	Segment *Segment
	// Delete and Put are the kinds of entry to delete and to write. Either may be empty. Once
	// the store has confirmed a Put of [journal.DeadKind], the caller must call [Set.Bury].
	Delete, Put journal.Kind

	record Record
}

// TakeUpdate returns what brings the store up to date with a changed record, and notes that this is being sent.
func (s *Segment) TakeUpdate() Update {
	u := Update{Segment: s, record: *s.record}
	switch {
	case s.open == 0:
	case s.record.final != nil:
		u.Put = journal.DeadKind
	default:
		u.Put = journal.RecordKind
	}
	if s.record.stored != u.Put {
		u.Delete = s.record.stored
	}
	s.record.stored = u.Put
	return u
}

// ChangesLetter reports whether the update of a record will write or delete a dead letter.
func (r *Record) ChangesLetter() bool { return r.final != nil || r.stored == journal.DeadKind }

// Stored returns the record to put, as it was when the update was taken. It needs no lock.
func (u *Update) Stored(names *Names) journal.Record {
	s, position := u.Segment, u.Segment.Position(0)
	stored := journal.Record{
		Label:      names.In(s, 0).Label,
		Position:   position.Offset,
		Detail:     position.Detail,
		Trace:      u.record.Trace.Append(nil),
		Stamp:      s.Stamp(0),
		Charged:    u.record.charged,
		Wait:       u.record.wait,
		Failures:   u.record.failures.all(),
		Unreadable: u.record.unreadable,
	}
	if !stored.Unreadable {
		stored.Payload = s.alone(0)
	}
	return stored
}
