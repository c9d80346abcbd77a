package fold

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/spare"
	"github.com/holdfast/holdfast/internal/stateful"
)

var errUntimed = core.Permanent(errors.New(
	"the tuple has no event time, as those of a hook have not: window it by ProcessingTime"))

// Definition is an aggregate or a join, before it has been given windows or other settings.
type Definition struct {
	Kind      stateful.Kind
	KeyType   reflect.Type
	Key       stateful.KeyFunc
	Functions *Untyped
	// Bind returns the function that emits a task's results.
	Bind func(out core.Outputs) Emit
}

// Emit emits the result of one key and window. It must not change or keep what the pointers lead to.
type Emit func(key, acc any, about Result)

// Result is all that is known of a result but its key and its value.
type Result struct {
	// Start and End are zero unless the window is in time.
	Start, End time.Time
	Version    int64
	Final      bool
}

// logic implements [core.Logic].
type logic struct {
	key     stateful.KeyFunc
	keys    *stateful.Keys
	accs    accumulators
	windows windows
	// place is that of the value that was located or applied last.
	place place
	// undo is nil if a function that panics cannot leave an accumulator half changed.
	undo *undoer
	// inPlace says that nothing can fail once the user's Add has returned.
	inPlace bool
	spare   spare.Stack[cell]

	emit Emit
	// early, if set, is the time between results that are not final.
	early *time.Duration
	// late, if set, takes the values that have missed their window.
	late func(value any)
	// version is that of the latest result of a counting window.
	version int64
	schema  map[string]string

	_ cpu.CacheLinePad
}

// Open makes the logic of one task. It is a [stateful.Opener].
func (d *Definition) Open(spec core.State, run core.Circumstances, out core.Outputs) (core.Logic, error) {
	if d.Kind == stateful.Join && spec.Early != nil {
		return nil, errors.New("a join has no early results")
	}
	keys, err := stateful.NewKeys(stateful.Variable(d.KeyType))
	if err != nil {
		return nil, err
	}
	accs, err := newAccumulators(d.Functions, d.Kind == stateful.Aggregate) // only one of the user's can gain fields
	if err != nil {
		return nil, fmt.Errorf("its state: %w", err)
	}
	l := &logic{
		key:     d.Key,
		keys:    keys,
		accs:    accs,
		windows: windowsOf(spec.Windows, run),
		place:   place{Place: core.Place{Cells: 1, To: core.Never}, buffer: core.Scratch()},
		emit:    d.Bind(out),
		early:   spec.Early,
		schema:  keys.Schema(d.Kind, accs.codec.Schema),
	}
	l.schema[stateful.WindowEntry] = stateful.DescribeWindows(spec.Windows, l.windows.clock)
	if spec.Windows == nil && spec.Early == nil && !run.Bounded {
		l.early = new(time.Duration) // nothing would ever be final, so each commit has results
	}
	if spec.Late != nil {
		emitter := out.Sides[spec.LateTag]
		l.late = func(value any) { spec.Late(emitter, value) }
	}
	if !accs.codec.Plain && d.Kind != stateful.Join { // a join only appends, which changes nothing that is there
		l.undo = new(undoer)
	}
	l.spare.Limit = stateful.SpareCells
	l.inPlace = l.undo == nil && accs.codec.Check == nil
	return l, l.validate(spec, run, out)
}

func (l *logic) validate(spec core.State, run core.Circumstances, out core.Outputs) error {
	byEventTime := l.windows.clock == core.EventClock
	switch {
	case byEventTime && run.Untimed != "":
		return fmt.Errorf("%s has event time and %s has none: give all the spouts above it EventTime, "+
			"or window by ProcessingTime", run.Timed, run.Untimed)
	case !byEventTime && spec.Late != nil:
		return errors.New("it has a late output, and only windows in event time have late values")
	case spec.Late != nil && out.Sides[spec.LateTag] == nil:
		return errors.New("its late output is not wired: pass the tag to holdfast.Side")
	case l.accs.merge == nil && (l.windows.sessions() || l.windows.sliding()):
		return errors.New("its aggregator needs Merge for sliding or session windows")
	}
	return nil
}

func (l *logic) Upkeep() core.Upkeep {
	return core.Upkeep{Shape: string(l.accs.codec.Shape), Schema: l.schema}
}

func (l *logic) Open(_ *core.Call, _ string, stored core.Stored) (core.Cell, error) {
	c := l.spare.Take()
	if c == nil {
		c = l.newCell()
	}
	if err := c.decode(codec.Shape(stored.Shape), stored.Body); err != nil {
		return nil, fmt.Errorf("the stored state of the key does not decode as %v: %w", l.accs.of, err)
	}
	return c, nil
}

func (l *logic) newCell() *cell {
	c, acc := l.accs.newCell()
	c.logic = l
	c.panes.inline[0].acc = acc
	return c
}

func (l *logic) Locate(call *core.Call, value any) *core.Place {
	l.key.One(value, l.keys.Current)
	l.keys.Locate(&l.place.Place)
	l.place.move(&l.windows, call)
	return &l.place.Place
}

func (l *logic) LocateKeys(values any, lo, n int) ([]uint64, []string) {
	return l.keys.LocateMany(l.key, values, lo, n)
}

func (l *logic) Name(cell int) string {
	return l.place.name(&l.windows, l.keys.Name(&l.place.Place), cell)
}

func (l *logic) Apply(call *core.Call, value any, cells []core.Cell) error {
	l.place.move(&l.windows, call)
	if l.windows.clock == core.EventClock {
		if l.place.at == 0 {
			return errUntimed
		}
		if l.place.lateFrom <= call.Horizon {
			return l.divertLate(call, value)
		}
	}
	if l.inPlace && l.addInPlace(call, value, cells) {
		return nil
	}
	if l.accs.codec.Check != nil && !l.accs.codec.Plain {
		if err := l.accs.checkAlone(value); err != nil {
			return err
		}
	}
	if l.undo != nil {
		return l.undo.guard(cells, l.place.ranges, value, func() { l.add(call, value, cells) })
	}
	l.add(call, value, cells)
	return nil
}

func (l *logic) divertLate(call *core.Call, value any) error {
	if l.late == nil {
		return core.Permanent(fmt.Errorf("%w: its time is %v, and event time had come to %v",
			core.ErrLate, l.place.at.Std().Format(time.RFC3339Nano), call.Horizon.Std().Format(time.RFC3339Nano)))
	}
	l.late(value)
	return nil
}

// addInPlace is the short way for most values: those for the last pane of each of their cells.
// It reports whether the value was one of them.
func (l *logic) addInPlace(call *core.Call, value any, cells []core.Cell) bool {
	c := cells[0].(*cell)
	last := c.lastPaneFor(l.place.ranges[0])
	if last == nil {
		return false
	}
	if len(cells) == 1 {
		l.accs.add(last.acc, last.acc, value)
		c.grown(call, last, l.place.ranges[0])
		return true
	}
	next := cells[1].(*cell)
	lastOfNext := next.lastPaneFor(l.place.ranges[1])
	if lastOfNext == nil {
		return false
	}
	l.accs.add(l.accs.scratch[0], last.acc, value)
	l.accs.add(lastOfNext.acc, lastOfNext.acc, value)
	l.accs.assign(last.acc, l.accs.scratch[0])
	c.grown(call, last, l.place.ranges[0])
	next.grown(call, lastOfNext, l.place.ranges[1])
	return true
}

// add adds a value to its cells. It assigns nothing until all the user's functions have returned.
func (l *logic) add(call *core.Call, value any, cells []core.Cell) {
	var edits [2]edit
	for i, c := range cells {
		c.(*cell).plan(&edits[i], l.place.ranges[i], value, l.accs.scratch[i])
	}
	if full := &edits[0].pane; full.values() == l.windows.count {
		l.key.One(value, l.keys.Current)
		l.emitPane(call, full, true)
		cells[0].(*cell).empty()
		return
	}
	for i, target := range cells {
		c := target.(*cell)
		c.panes.apply(&edits[i], &l.accs)
		c.changed(call)
	}
}

// emitPane emits the result of a window that is one pane, for the current key.
func (l *logic) emitPane(call *core.Call, p *pane, final bool) {
	l.emitResult(call, p.acc, p.values(), core.Time(p.First), core.Time(p.Last), final)
}

// emitResult emits the result of a window with some number of values, for the current key.
func (l *logic) emitResult(call *core.Call, acc any, values int64, start, end core.Time, final bool) {
	result := Result{Start: start.Std(), End: end.Std(), Version: values, Final: final}
	if l.windows.counting() {
		// Nothing but the version tells a key's windows apart.
		l.version = max(l.version+1, int64(call.Now))
		result.Version = l.version
	} else if final {
		result.Version++
	}
	if l.windows.clock == core.EventClock {
		call.Stamp = core.Stamp{Time: end - 1, Horizon: end - 1}
	}
	l.emit(l.keys.Current, acc, result)
}
