package source

import (
	"context"
	"slices"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
)

// The bounds of what a writer remembers of dead letters.
const (
	recentDeadChanges = 4096
	recentDeadBytes   = 8 << 20
)

// recentDead is the latest changes to a partition's dead letters. Pending
// messages are all in memory, but dead letters are otherwise only in the store.
type recentDead struct {
	changes []replay.Entry
	bytes   int
}

func (r *recentDead) note(entries map[string][]byte) {
	for key, value := range entries {
		if journal.DeadKind.Has(key) {
			r.changes, r.bytes = append(r.changes, replay.Entry{Key: key, Value: value}), r.bytes+len(value)
		}
	}
	for len(r.changes) > recentDeadChanges || r.bytes > recentDeadBytes {
		r.bytes -= len(r.changes[0].Value)
		r.changes[0], r.changes = replay.Entry{}, r.changes[1:]
	}
}

// restore widens the write in flight to the whole partition, for a store that
// has come back with less than it had confirmed.
func (w *writer[T]) restore(ctx context.Context) replay.Write {
	w.source.worker.Warn(w.source.Name(), "the store has lost writes that it had confirmed, and they are being written again")
	w.source.config.RolledBack()
	stored, err := w.log.Keys(ctx)
	if err != nil {
		return w.assemble() // it will be refused again, and lead back here
	}
	for _, change := range slices.Backward(w.recent.changes) {
		if _, newer := w.entries[change.Key]; !newer {
			w.entries[change.Key] = change.Value
		}
	}
	for _, key := range stored {
		if _, covered := w.entries[key]; !covered && !journal.DeadKind.Has(key) {
			w.entries[key] = nil // unless it is put again below
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	dying := 0
	for _, s := range w.loose {
		if w.touch(s); s.record.final != nil {
			dying++
		}
	}
	w.collectChanges()
	for i := 0; w.journalled && i < len(w.window); i++ {
		w.encodeSegment(nil, w.window[i])
	}
	write, dead := w.assemble(), 0
	for _, key := range stored {
		if _, covered := w.entries[key]; !covered {
			dead++
		}
	}
	for _, put := range write.Puts {
		if journal.DeadKind.Has(put.Key) {
			dead++
		}
	}
	w.lost += max(w.dead+dying-dead, 0)
	w.dead, write.Restore = dead-dying, true
	return write
}
