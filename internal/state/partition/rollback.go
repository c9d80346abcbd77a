package partition

import (
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
)

// A store may lose the last writes that it has confirmed. A partition whose cells are all in memory is then
// written again whole. For any other, the partition's tail holds what the last write that the store must have
// on disk has not: the pages that were put since and have left memory, and all that has been deleted. With the
// pages and the changed records that are in memory, that makes up for whatever the store may lose.

// SyncEvery is how soon a partition with a tail writes again, which lets it drop what is synced.
const SyncEvery = 500 * time.Millisecond

// LostError means that the store has lost cells that the owner cannot write again. It wraps [replay.ErrRolledBack].
type LostError struct {
	Partition int
	// Epoch is the owner's.
	Epoch uint64
}

func (LostError) Error() string { return replay.ErrRolledBack.Error() }

func (LostError) Unwrap() error { return replay.ErrRolledBack }

// Tail returns what the partition keeps besides its cells. A new owner fills it with what the last had not synced.
func (p *Partition) Tail() *journal.Tail { return p.kept.tail }

// Probe makes the next write be sent even if nothing has changed. The store refuses it if it has lost earlier ones.
func (p *Partition) Probe() { p.probe = true }

// HasAnythingToLose reports whether it would matter if the store went back in time.
func (p *Partition) HasAnythingToLose() bool {
	hasEmitted := len(p.head.Emitted) > 0 && p.head.Now != 0
	return p.Cells.Log.Head().Cells > 0 || hasEmitted || p.kept.atRisk && p.kept.confirmed > 0
}

// SyncTail probes if the partition has a tail and has not written for a while. It returns when it must be called again.
func (p *Partition) SyncTail(now core.Time) (next core.Time) {
	if p.kept.tail.UnsyncedBytes() == 0 {
		return core.Never
	}
	due := p.head.Now + core.Time(SyncEvery)
	p.probe = p.probe || due <= now
	return due
}

// RolledBack notes that the store has refused a write because it has lost earlier ones.
func (p *Partition) RolledBack() {
	p.phase = p.phase.after(rolledBack)
	p.kept.tail.RolledBack()
}

// EvictPages takes pages out of memory until they fit in some bytes, or no more can go. One that
// the store may still lose goes to the tail. No write may be on its way.
func (p *Partition) EvictPages(room int) {
	if p.phase.storeIsBehind() {
		return
	}
	p.Cells.Pages.Evict(room, p.kept.tail.Synced(), func(page replay.Entry) {
		p.kept.tail.Keep(p.head.History.Revision, page.Key, page.Value)
	})
}

// unsyncedKeys returns the keys of the deletes and the pages that the next owner must keep in its tail.
func (p *Partition) unsyncedKeys() [][]byte {
	return append(p.kept.tail.UnsyncedKeys(), p.Cells.Pages.WrittenAfter(p.kept.tail.Synced())...)
}

// ConfirmedHistory returns the history of the last write that the store has confirmed.
func (p *Partition) ConfirmedHistory() journal.History {
	return journal.History{Origin: p.head.History.Origin, Revision: p.kept.confirmed}
}

// SpareWrite returns a write that would restore a partition that is leaving, in case the store
// loses the last writes before the next owner has read them. All writes must have been confirmed.
func (p *Partition) SpareWrite(now core.Time) (*Write, error) {
	return p.collect(replay.Write{Restore: true}, now)
}

// Partial reports whether the write restores only what was not synced. It must then be checked with [Write.Covers].
func (w *Write) Partial() bool { return w.Restore && !w.Clear }

// Covers reports whether a partial write makes up for all that the store has lost, given the history that the store has.
// It also holds if the partition has a later owner than the writer, who has an epoch, since the write is then refused.
func (w *Write) Covers(stored journal.History, epoch uint64) bool {
	_, taken := stored.Successor(epoch)
	return taken || stored.Revision >= w.synced && !w.history.WrittenOverBy(stored)
}

// Adopt takes in the values that the store has given for the keys of the wanted pages, and the head as it was no earlier.
// If the store has gone back in time, it takes the newer values from the tail.
func (p *Partition) Adopt(keys []string, values [][]byte, head []byte) error {
	stored, err := journal.DecodeHistory(head)
	if err != nil {
		return fmt.Errorf("the head: %w", err)
	}
	// A later owner may have changed or deleted any cell. That does no harm, since this owner's next write is refused.
	_, taken := stored.Successor(p.kept.epoch)
	var newer map[string][]byte
	if !taken && p.isAheadOf(stored) {
		if stored.Revision < p.kept.tail.Synced() {
			return LostError{p.Index, p.kept.epoch}
		}
		p.Probe() // which is refused, and leads to the restore
		newer = p.kept.tail.Latest()
	}
	for i, key := range keys {
		if kept, changed := newer[key]; changed {
			values[i] = kept
		}
		if values[i] == nil && !taken {
			return LostError{p.Index, p.kept.epoch}
		}
	}
	return p.Cells.Pages.Adopt(values)
}

func (p *Partition) isAheadOf(stored journal.History) bool {
	return stored.Revision < p.kept.confirmed || p.phase.storeIsBehind()
}
