package state

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/state/partition"
)

// readPause is the time between two tries of a read while the store is down.
const readPause = 200 * time.Millisecond

// owned is a partition that this worker has claimed, with its ways to the store and to the sources of its outputs.
// The methods that take a context leave the partition alone, unless it is still being acquired,
// so other goroutines than the task's may call them.
type owned struct {
	*partition.Partition
	log *journal.Log
	// feeds has one for each outbox.
	feeds []source.Feed
	// preloaded is set once the keys that are loaded ahead have been.
	preloaded bool
	// cold says that the pages from the one with coldHash on have yet to be read ahead.
	cold     bool
	coldHash uint64
}

// acquire claims and loads a partition. Those of its outputs must have been acquired.
func acquire(ctx context.Context, env *env, index int, outputs []*source.Source, grant source.Grant) (*owned, error) {
	part := strconv.Itoa(index)
	log, err := journal.Claim(ctx, env.config.Store, env.partition(index), env.worker.Warner(env.bolt))
	if err != nil {
		return nil, err
	}
	p := &owned{log: log, preloaded: grant.Ended}
	var names []string
	for _, output := range outputs {
		names = append(names, output.Name())
		p.feeds = append(p.feeds, output.Feed(part))
	}
	room := env.settings.MemoryBytes / env.settings.Partitions
	p.Partition = partition.New(index, room, names)
	if err := load(ctx, p, room); err != nil {
		return nil, err
	}
	if err := p.takeOver(ctx, env, grant); err != nil {
		return nil, err
	}
	for i, feed := range p.feeds {
		p.Outboxes[i].Blank = feed.Blank
		err := p.Resume(i, feed.Passed(), func(s partition.Segment) (int, error) { return feed.Push(s.First, s.Value, nil) })
		if err != nil {
			return nil, err
		}
	}
	if !p.Paged() {
		return p, migrate(ctx, env, p, room)
	}
	return p, nil
}

// wantCold has the next read take some bytes' worth of the pages that have yet to be read ahead. With no room, it gives up.
func (p *owned) wantCold(room int) {
	p.coldHash, p.cold = p.Cells.Pages.WantFrom(p.coldHash, room)
	p.cold = p.cold && room > 0
}

// takeOver keeps what the last owner had not synced, and notes this owner in the stored head. That write is
// refused if the store has gone back in time since the claim, so all that was read is of one history.
func (p *owned) takeOver(ctx context.Context, env *env, grant source.Grant) error {
	found := p.TakeOver(partition.Claim{
		Epoch:    p.log.Epoch(),
		Previous: p.log.Previous(),
		Layout:   grant.Layout,
		AtRisk:   env.config.AtRisk,
	})
	if err := grant.Revisions.Check(p.log.Partition.Name, found); err != nil {
		return err
	}
	if found.HasTail { // the last owner has left it to this one to see its writes synced
		env.config.Revised()
	}
	if env.config.AtRisk == 0 {
		return nil
	}
	if err := p.Tail().Inherit(ctx, p.log.Reader, found.Unsynced, found.Revision); err != nil {
		return err
	}
	sent := time.Now()
	if err := p.log.CommitHead(ctx, p.Head()); err != nil {
		return err
	}
	p.Tail().Confirm(found.Revision, sent, time.Now())
	return nil
}

// notePassed tells the outboxes how far the cursors of their sources have come.
func (p *owned) notePassed() {
	for i, feed := range p.feeds {
		p.Outboxes[i].Pass(feed.Passed())
	}
}

// send commits a write, and then hands what it has emitted to the sources of the outputs.
func (p *owned) send(ctx context.Context, w *partition.Write) error {
	if err := p.commit(ctx, w); err != nil {
		return err
	}
	for i, segments := range w.Emits {
		for n := range segments {
			s := &segments[n]
			_, _ = p.feeds[i].Push(s.First, s.Value, s.TakeGathered()) // the segment has just been encoded
		}
	}
	return nil
}

func (p *owned) commit(ctx context.Context, w *partition.Write) error {
	if !w.Partial() {
		return p.log.Commit(ctx, w.Write)
	}
	for {
		stored, err := p.log.History(ctx)
		if err == nil {
			return restore(ctx, p.log, p.Index, w, stored)
		}
		if journal.Final(err) || !core.Sleep(ctx, readPause) {
			return err
		}
	}
}

// restore commits a partial write, unless the store has lost more than that makes up for.
func restore(ctx context.Context, log *journal.Log, index int, w *partition.Write, stored journal.History) error {
	if !w.Covers(stored, log.Epoch()) {
		return partition.LostError{Partition: index, Epoch: log.Epoch()}
	}
	return log.Commit(ctx, w.Write)
}

// confirmedCopy returns what the worker keeps of a partition that it cannot write again.
func (p *owned) confirmedCopy() journal.Copy {
	return journal.Copy{Log: p.log, History: p.ConfirmedHistory()}
}

// restorableCopy returns what the worker keeps of a partition whose writes have all been confirmed.
func (p *owned) restorableCopy(env *env, now core.Time) journal.Copy {
	kept := p.confirmedCopy()
	p.notePassed()
	w, err := p.SpareWrite(now)
	if err != nil {
		return kept
	}
	index := p.Index
	kept.Restore = func(ctx context.Context, stored journal.History) error {
		err := restore(ctx, kept.Log, index, w, stored)
		env.reportLoss(err)
		return err
	}
	return kept
}

func (p *owned) clear(ctx context.Context) error { return p.log.Clear(ctx) }

func (p *owned) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("partition %s: %w", p.log.Partition.Name, err)
}
