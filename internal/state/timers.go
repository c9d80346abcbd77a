package state

import (
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/state/table"
)

// timerRetry is the pause before a timer that has failed is tried again.
const timerRetry = time.Second

// fireAll moves the watermarks on to a mark, and fires the timers that are due, unless the outboxes are congested.
func (v *visitor) fireAll(mark *source.Mark) {
	congested := v.held.congested()
	v.cache.targets.forget()
	for _, p := range v.held.list {
		p.Advance(mark.Time, mark.HeldBy)
		p.Cells.Advance(core.Timers{core.EventClock: p.Watermark(), core.ProcessingClock: v.call.Now})
		if !congested {
			v.fire(p, core.EventClock)
			v.fire(p, core.ProcessingClock)
		}
	}
}

// nextAlarm returns when fireAll must next be called, if the watermark stays where it is.
func (v *visitor) nextAlarm() (next core.Time) {
	next = core.Never
	if v.held.congested() {
		return next // the outboxes wake the task as they drain
	}
	for _, p := range v.held.list {
		next = min(next, p.Cells.Timers.NextAlarm(p.Watermark()))
	}
	return max(next, v.call.Now)
}

// fire calls a partition's timers that are due, for as long as the commit has room.
func (v *visitor) fire(p *owned, clock core.Clock) {
	timers := &p.Cells.Timers
	timers.Retry(clock, v.call.Now)
	fire := func(cell core.Cell) error { return cell.Fire(&v.call.Call, clock) }
	for v.gathered.load() < timersLoad && v.env.alive() {
		t, found := v.takeTimer(p, clock)
		if !found {
			return
		}
		if err := v.visitForResults(p, t.Entry.Key(), clock, fire); err != nil {
			timers.Failed(clock, t, v.call.Now+core.Time(timerRetry))
			v.host.Failed("a timer or a window's result failed, and will be tried again", err)
			continue
		}
		timers.Done(clock, t)
		v.cache.save(p, t.Entry)
	}
}

// endTimers calls end for the cell of each of a partition's timers, in their order.
func (v *visitor) endTimers(p *owned, clock core.Clock, end func(core.Cell) error) error {
	timers := &p.Cells.Timers
	timers.Retry(clock, core.Never)
	var until core.Timers
	until[clock] = core.Never
	v.cache.targets.forget()
	p.Cells.Advance(until)
	for v.makeRoom() {
		t, found := v.takeTimer(p, clock)
		if !found {
			break
		}
		if err := v.visitForResults(p, t.Entry.Key(), clock, end); err != nil {
			timers.PutBack(clock, t)
			return err
		}
		timers.Done(clock, t)
		v.cache.save(p, t.Entry)
	}
	return nil
}

// takeTimer takes the first timer that is due, and reads pages if it must.
func (v *visitor) takeTimer(p *owned, clock core.Clock) (_ table.Timer, found bool) {
	for !p.Gone() {
		t, found, lacking := p.Cells.Timers.Take(clock)
		if !lacking {
			return t, found
		}
		if v.cache.read() != nil {
			break
		}
	}
	return table.Timer{}, false
}
