package partition

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/state/table"
	"github.com/holdfast/holdfast/replay"
)

// Write is what one commit carries for a partition: the cells that have changed, what the record has gained and
// lost, the new and the finished segments of the outboxes, and the head. Only one may be on its way at a time.
type Write struct {
	replay.Write
	table.Collected
	// Emits has the segments of each outbox that may be passed on once the store has confirmed the write.
	Emits [][]Segment

	// history is the partition's after the write.
	history journal.History
	// synced is the latest revision that the store could not lose before the write.
	synced uint64
}

// Needed reports whether the write must be sent. If not, its Emptied cells can be released at once.
func (w *Write) Needed() bool { return len(w.Puts) > 0 }

// NextWrite takes all that has changed. If the store has lost writes, it makes up for them too.
// After an error the partition is of no more use.
func (p *Partition) NextWrite(now core.Time) (*Write, error) {
	restore := p.phase.mustRestore()
	return p.collect(replay.Write{Restore: restore, Clear: restore && p.Cells.Pages.Whole()}, now)
}

// Confirmed notes that the store has confirmed a write, and reports whether that was a new revision.
func (p *Partition) Confirmed(w *Write, sentAt, now time.Time) (revised bool) {
	for i, o := range p.Outboxes {
		o.confirmed += len(w.Emits[i])
	}
	p.phase = p.phase.after(confirmed)
	return p.kept.confirm(w.history.Revision, sentAt, now)
}

// collect fills in a write of some kind.
func (p *Partition) collect(kind replay.Write, now core.Time) (*Write, error) {
	w := &Write{Write: kind, synced: p.kept.tail.Synced()}
	if w.Restore {
		p.Record.Unsave()
		w.Puts = append(w.Puts, p.unread...)
	}
	var err error
	w.Collected, err = p.Cells.Collect(&w.Write, p.head.History.Revision+1, w.synced)
	if err != nil {
		return nil, fmt.Errorf("a key's state cannot be stored: %w", err)
	}
	journal.SaveApplied(&p.Record.Record, &w.Write)
	for _, o := range p.Outboxes {
		w.Emits = append(w.Emits, o.collect(&w.Write, p.head.Emitted))
	}

	if len(w.Puts)+len(w.Deletes) > 0 || w.Restore {
		p.head.History.Revision++
	} else if !p.probe {
		return w, nil
	}
	p.kept.keepDeletes(w.Deletes, p.head.History.Revision)
	if w.Partial() {
		p.kept.addTail(&w.Write)
	}
	p.addHead(w, now)
	p.probe = false
	p.phase = p.phase.after(sent)
	return w, nil
}

func (p *Partition) addHead(w *Write, now core.Time) {
	p.head.Now = now
	p.head.Cells = p.Cells.Log.Head()
	w.history = p.head.History
	head := p.head
	if p.phase.isLeaving() && p.kept.atRisk {
		head.History.HasTail = true
		head.History.Synced = w.synced
		head.History.Unsynced = p.unsyncedKeys()
	}
	w.Puts = append(w.Puts, replay.Entry{Key: journal.HeadKey, Value: journal.StateHeads.Encode(head)})
}
