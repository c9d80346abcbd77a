package source

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/pending"
)

// eventClock gives the messages of an intake their horizons. The intake's lock guards it.
type eventClock struct {
	// sections is nil for an input that has only one. It does not change.
	sections core.Sections
	// horizon is that of the next message, and section the part of the input that it belongs to.
	horizon core.Time
	section int
	// now is the worker's time when it was last read.
	now core.Time
	// exhausted says that a bounded input has been read to its end.
	exhausted bool
}

// sectionOf returns the section that an offset is in, and whether that is the last.
func (c *eventClock) sectionOf(offset uint64) (number int, last bool) {
	if c.sections == nil {
		return 0, true
	}
	return c.sections(offset)
}

func (c *eventClock) startAt(cursor journal.Cursor) {
	c.horizon = cursor.Horizon
	c.section, _ = c.sectionOf(cursor.Position)
}

// moveTo starts the horizon over if an offset is in another section.
func (c *eventClock) moveTo(offset uint64) {
	if section, _ := c.sectionOf(offset); section != c.section {
		c.section = section
		c.horizon = 0
	}
}

// lowestToCome returns the lowest horizon that a message after an offset can get.
func (c *eventClock) lowestToCome(offset uint64) core.Time {
	if c.exhausted {
		return core.Never
	}
	if _, last := c.sectionOf(offset); !last {
		return 0 // a later section may begin at any time
	}
	return c.horizon
}

// restamp gives a stored message the event time that it lacks, which a deploy may have mended.
func (s *spec) restamp(stamp *core.Stamp, shape codec.Shape, payload []byte) {
	if stamp.Time == 0 && s.hasTime {
		message := pending.FromRecord(journal.Record{Payload: payload})
		message.Shape = shape
		stamp.Time, _ = s.spout.timeAt(&message, 0) // the pump reports why there is none
	}
}

// whyUntimed returns the error of a message that has no event time.
func (s *spec) whyUntimed(m *pending.Messages, i int) error {
	_, err := s.spout.timeAt(m, i)
	return cmp.Or(err, errors.New("the message had no event time when it was accepted"))
}

// IsLate reports whether an error's text is that of a late tuple. Only the text comes from the store or from another worker.
func IsLate(text string) bool { return strings.HasPrefix(text, core.ErrLate.Error()) }

// EnoughLateness returns the lateness with which a message would not have been behind its horizon, in whole milliseconds.
func EnoughLateness(stamp core.Stamp, allowed time.Duration) time.Duration {
	exact := allowed + time.Duration(stamp.Horizon-stamp.Time)
	return (exact + time.Millisecond - 1).Truncate(time.Millisecond)
}

// explainLate adds to the error of a late tuple what only its source knows. The message has a record.
func (s *spec) explainLate(own *pending.Segment, err error) error {
	if !s.hasTime || err == nil || !IsLate(fmt.Sprint(err)) {
		return err
	}
	stamp := own.Stamp(0)
	if stamp.Time >= stamp.Horizon {
		return fmt.Errorf("%w. The watermark had gone on while the message's partition was idle, or while it was a dead letter. "+
			"Give the bolt a Late output for such values", err)
	}
	cause := "A message before the last restart"
	if id := own.Record().RaisedBy; id != nil {
		cause = fmt.Sprintf("Message %q", id)
	}
	return fmt.Errorf("%w. %s had moved it there. A lateness of %v at spout %s is enough for a value that is this far behind, "+
		"or give the bolt a Late output", err, cause, EnoughLateness(stamp, s.input.Lateness), s.name)
}
