package partition

import (
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/state/table"
	"github.com/holdfast/holdfast/replay"
)

// Partition is one partition of a state.
type Partition struct {
	Index  int
	Cells  *table.Table
	Record Record
	// Outboxes has one for each output that something reads.
	Outboxes []*Outbox
	// unread is the outbox segments of outputs that nothing reads any more.
	unread []replay.Entry

	head  journal.StateHead
	phase phase
	// probe says that the next write must be made even if nothing has changed.
	probe bool
	kept  retention
}

// New returns one of a bolt's partitions, empty, whose cells may take about some bytes of memory.
// The caller loads what is stored into it, and then calls TakeOver.
func New(index, room int, outputs []string) *Partition {
	p := &Partition{Index: index, Cells: table.New(room)}
	p.head.Paged = true
	for _, name := range outputs {
		p.Outboxes = append(p.Outboxes, &Outbox{name: name})
	}
	return p
}

// LoadedKinds are the kinds of which a new owner loads every entry.
var LoadedKinds = []journal.Kind{journal.AppliedKind, journal.OutboxKind}

// LoadHead takes in the stored head. It returns the keys of the entries to load first, in order.
func (p *Partition) LoadHead(value []byte) (keys []string, err error) {
	p.head, err = journal.StateHeads.Decode(value)
	if err != nil {
		return nil, fmt.Errorf("the head: %w", err)
	}
	return p.Cells.Log.Open(p.head.Cells), nil
}

// Load takes in an entry that LoadHead has named, or one of the [LoadedKinds].
func (p *Partition) Load(stored replay.Entry) (err error) {
	switch {
	case journal.CellKind.Has(stored.Key):
		err = p.Cells.Log.Load(stored)
	case journal.OutboxKind.Has(stored.Key):
		err = p.loadOutbox(stored)
	default:
		err = journal.LoadApplied(&p.Record.Record, stored)
	}
	if err != nil {
		return fmt.Errorf("an entry of kind %.2s: %w", stored.Key, err)
	}
	return nil
}

func (p *Partition) loadOutbox(stored replay.Entry) error {
	name, first, err := journal.ParseOutboxKey(stored.Key)
	if err != nil {
		return err
	}
	for _, o := range p.Outboxes {
		if o.name == name {
			o.segments = append(o.segments, Segment{First: first, Value: stored.Value})
			return nil
		}
	}
	p.unread = append(p.unread, stored)
	return nil
}

// Claim is the circumstances in which a worker has become a partition's owner.
type Claim struct {
	// Epoch is the claim's, and Previous that of the one that it has replaced.
	Epoch, Previous uint64
	// Layout is the group's, if the partition may have been another member's just before.
	Layout uint64
	// AtRisk is how long after its confirmation the store may still lose a write.
	AtRisk time.Duration
}

// TakeOver notes the new owner in a partition that has been loaded. It returns the history that was found.
func (p *Partition) TakeOver(claim Claim) (found journal.History) {
	if p.head.Emitted == nil {
		p.head.Emitted = map[string]uint64{}
	}
	if p.head.Trimmed == nil {
		p.head.Trimmed = map[uuid.UUID]uint64{}
	}
	p.Record.takeOver(p.head.Trimmed, claim.Layout)
	found = p.head.History
	p.head.History = found.ClaimedAt(claim.Epoch, claim.Previous)
	p.kept = newRetention(claim, found)
	return found
}

// Resume gives push the loaded segments of an outbox, in order. Passed is the position of the cursor of its source.
func (p *Partition) Resume(output int, passed uint64, push func(Segment) (messages int, err error)) error {
	o := p.Outboxes[output]
	// Should the state be older than the cursor, the positions up to that must not be used again.
	p.head.Emitted[o.name] = max(p.head.Emitted[o.name], passed)
	return o.resume(push)
}

// Head returns the stored form of the head, for the first write of a new owner.
func (p *Partition) Head() []byte { return journal.StateHeads.Encode(p.head) }

// Paged reports whether all cells are in pages. Until then, some may have an entry of their own, as in version 1.
func (p *Partition) Paged() bool { return p.head.Paged }

// Migrated notes that all such cells have been imported. The next write says so.
func (p *Partition) Migrated() {
	p.head.Paged = true
	p.Probe()
}

// Leave makes each write from here on one that can be the owner's last.
func (p *Partition) Leave() { p.phase = p.phase.after(leave) }

// Remove ends the partition's life on this worker.
func (p *Partition) Remove() {
	p.phase = p.phase.after(removed)
	p.Cells.Detach()
}

// Gone reports whether the partition has been removed.
func (p *Partition) Gone() bool { return p.phase == gone }

// WrittenAt returns the processing time of the last write.
func (p *Partition) WrittenAt() core.Time { return p.head.Now }

// Watermark returns how far event time has come.
func (p *Partition) Watermark() core.Time { return p.head.Watermark }

// Advance moves the watermark on, and notes what keeps it there.
func (p *Partition) Advance(watermark core.Time, heldBy string) {
	p.head.Watermark = max(p.head.Watermark, watermark)
	p.head.HeldBy = heldBy
}

// Applied notes the event time of a tuple, unless that is too far ahead of the processing time.
func (p *Partition) Applied(eventTime, now core.Time) {
	if eventTime > p.head.Newest && eventTime <= now+core.MaxSkew {
		p.head.Newest = eventTime
	}
}

// Stamp returns the place in event time of a call that no tuple has caused.
func (p *Partition) Stamp() core.Stamp {
	return core.Stamp{Time: max(p.head.Newest, p.head.Watermark), Horizon: p.head.Watermark}
}

// Horizon returns a time that the horizon of nothing that is yet to be emitted is before.
func (p *Partition) Horizon() core.Time {
	return min(p.head.Watermark, p.Cells.Timers.Oldest(core.EventClock)-1)
}
