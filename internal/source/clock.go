package source

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/tuple"
)

const (
	// maxSkew is how far an event time may be ahead of the worker's clock, and still move event time on.
	maxSkew = time.Minute
	// idleAfter is how long a partition of an endless input must have had nothing
	// pending before it stops holding watermarks back.
	idleAfter = time.Minute
)

// clock is a partition's event time. The intake's lock guards it.
type clock struct {
	// horizon is that of the next message.
	horizon core.Time
	// ceiling is a time that was not too far ahead when the worker's clock was last read.
	ceiling core.Time
}

// stamp gives the next message its horizon, and reports whether its time is plausible.
func (c *clock) stamp(at core.Time, lateness time.Duration) (_ core.Stamp, plausible bool) {
	stamp := core.Stamp{Time: at, Horizon: c.horizon}
	if at > c.ceiling {
		if c.ceiling = core.Now() + core.Time(maxSkew); at > c.ceiling {
			return stamp, false
		}
	}
	c.horizon = max(c.horizon, at-core.Time(lateness))
	return stamp, true
}

// stampNext stamps the message that is being gathered.
func (p *partition[T]) stampNext(at core.Time) {
	stamp, plausible := p.intake.clock.stamp(at, p.source.spout.Lateness)
	if p.intake.addStamp(stamp); !plausible {
		p.source.worker.Warn(p.source.Name(), "an event time is in the future, and does not move the watermark", "time", at.Std())
	}
}

// timeOf asks the spout for the event time of a value.
func (s *Source[T]) timeOf(v T) (at core.Time, err error) {
	err = core.Protect(func() error {
		t, err := s.spout.Time(v)
		if err == nil {
			at, err = core.TimeOf(t)
		}
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("the message has no event time: %w", err)
	}
	return at, nil
}

// restamp gives a stored message the event time that it lacks, which a deploy may have mended.
func (s *Source[T]) restamp(stamp core.Stamp, payload []byte) core.Stamp {
	var v T
	if stamp.Time == 0 && s.spout.Time != nil && s.decode(payload, &v) == nil {
		stamp.Time, _ = s.timeOf(v) // the pump reports why there is none
	}
	return stamp
}

// whyUntimed returns the error of a message that has no event time.
func (d *pump[T]) whyUntimed(s *segment[T], i int) (err error) {
	if !s.encoded() {
		d.value = s.values[i]
	} else if err = d.source.decode(s.payload(i), &d.value); err != nil {
		return err
	}
	_, err = d.source.timeOf(d.value)
	return cmp.Or(err, errors.New("the message had no event time when it was accepted"))
}

// Mark is how far event time has come.
type Mark struct {
	// Time is a horizon that no message still to be processed is below. It is
	// [core.Never] if there will be no more.
	Time core.Time
	// Idle marks hold no others back.
	Idle bool
	// HeldBy names the source, and the pending message if there is one, that keeps it there.
	HeldBy string
}

// Lowest returns the mark of several partitions together: the lowest of those
// that are not idle, or else the highest.
func Lowest(marks []Mark) Mark {
	lowest := Mark{Time: core.Never}
	for _, m := range marks {
		switch {
		case m.Time == core.Never:
		case lowest.Time == core.Never, lowest.Idle && (!m.Idle || m.Time > lowest.Time), !m.Idle && m.Time < lowest.Time:
			lowest = m
		}
	}
	return lowest
}

// Marks returns the mark of each partition, or nothing if the source has no event time.
func (s *Source[T]) Marks() (marks []Mark) {
	for i := 0; s.input.Timed && i < len(s.partitions); i++ {
		marks = append(marks, s.partitions[i].mark(time.Now()))
	}
	return marks
}

func (p *partition[T]) mark(now time.Time) Mark {
	p.mu.Lock()
	defer p.mu.Unlock()
	source := p.source
	m, holder := p.oldestPending()
	pending := holder != nil
	if next := p.intake.mark(); next.Time < m.Time && !p.retired {
		m, holder = Mark{Time: next.Time, Idle: next.Idle && !pending}, nil
	}
	if pending || !p.intake.empty() || p.next != p.seenNext || p.active.IsZero() || source.paused.Load() {
		p.active, p.seenNext = now, p.next
	}
	if !source.input.Fed {
		m.Idle = !source.worker.Bounded && now.Sub(p.active) >= idleAfter
	}
	if m.HeldBy = source.Name() + ": partition " + p.name; holder != nil {
		m.HeldBy = source.Name() + ": message " + holder.String()
	}
	return m
}

// oldestPending finds the message with the lowest horizon. The dead letters of a
// bounded run count, since the next run retries them.
func (p *partition[T]) oldestPending() (m Mark, holder *tuple.ID) {
	m.Time = core.Never
	var at span[T]
	look := func(s *segment[T]) {
		for i := 0; s.low < m.Time && i < s.n; i++ {
			if !s.settled[i] && s.stamp(i).Horizon < m.Time {
				m.Time, at = s.stamp(i).Horizon, span[T]{s, i, i + 1}
			}
		}
	}
	for _, s := range p.window {
		look(s)
	}
	for _, s := range p.loose {
		look(s)
	}
	if at.segment != nil {
		holder = new(p.id(at.segment, at.lo))
	}
	if !p.source.worker.Bounded {
		return m, holder
	}
	for seq, letter := range p.letters {
		if letter.horizon < m.Time {
			m.Time, holder = letter.horizon, new(p.ID(letter.label, seq))
		}
	}
	return m, holder
}

// mark returns the lowest horizon of the messages that have not been taken, or are still to come.
func (in *intake[T]) mark() Mark {
	in.mu.Lock()
	defer in.mu.Unlock()
	m := Mark{Time: in.horizon, Idle: in.idle && in.n == 0 && len(in.fed) == 0}
	if in.exhausted {
		m.Time = core.Never
	}
	m.Time = min(m.Time, in.lowest())
	for i := range in.fed {
		m.Time = min(m.Time, in.fed[i].lowest())
	}
	return m
}

func (c *contents[T]) lowest() core.Time {
	if len(c.stamps) < c.n {
		return 0
	}
	lowest := core.Never
	for _, stamp := range c.stamps {
		lowest = min(lowest, stamp.Horizon)
	}
	return lowest
}
