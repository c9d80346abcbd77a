package inspect

import (
	"context"
	"strings"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/replay"
)

// stateOf returns the bolt whose state a partition has, if it has any.
func stateOf(p replay.Partition) (bolt string, ok bool) {
	name, _, _ := nameOf(p)
	return strings.CutSuffix(name, journal.StateMark)
}

func describeState(ctx context.Context, r journal.Reader) (p status.StatePartition) {
	p.Bolt, _ = stateOf(r.Partition)
	_, p.Name, _ = nameOf(r.Partition)
	var record applied.Record
	for entry, err := range r.Store.Scan(ctx, r.Partition, "") {
		if err == nil {
			err = count(&p, &record, entry)
		}
		if err != nil {
			p.Problem = err.Error()
			break
		}
	}
	p.Recorded = record.Tuples()
	return p
}

func count(p *status.StatePartition, record *applied.Record, entry replay.Entry) error {
	switch {
	case entry.Key == journal.HeadKey:
		head, err := journal.StateHeads.Decode(entry.Value)
		p.Watermark = head.Watermark.Std()
		p.HeldBy = head.HeldBy
		p.Cells += int(head.Cells.Cells)
		p.Timers += int(head.Cells.Timers)
		return err
	case journal.PlainCellKind.Has(entry.Key), journal.HashedCellKind.Has(entry.Key):
		cell, err := journal.DecodeCell(entry)
		p.Cells++
		if cell.Due != (core.Timers{}) {
			p.Timers++
		}
		return err
	case journal.CellKind.Has(entry.Key):
		_, err := journal.Verify(entry.Value)
		return err
	case journal.OutboxKind.Has(entry.Key):
		segment, err := journal.DecodeSegment(entry.Value)
		p.Outbox += len(segment.Messages)
		return err
	}
	return journal.LoadApplied(record, entry)
}
