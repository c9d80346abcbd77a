package partition

import (
	"time"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
)

// retention is what an owner knows of the store's copy of a partition, and what it keeps in case the store loses writes.
type retention struct {
	// tail has the pages that have left memory, and all that has been deleted, since the last write that is synced.
	tail  *journal.Tail
	epoch uint64
	// atRisk says that the store may lose writes that it has confirmed.
	atRisk bool
	// confirmed is the latest revision that the store has confirmed.
	confirmed uint64
}

func newRetention(claim Claim, found journal.History) retention {
	synced := found.Revision // with no tail, nothing that the store loses of the last owner's writes can be made up for
	if found.HasTail {
		synced = found.Synced
	}
	return retention{
		tail:      journal.NewTail(claim.AtRisk, 0, synced),
		epoch:     claim.Epoch,
		atRisk:    claim.AtRisk > 0,
		confirmed: found.Revision,
	}
}

// confirm reports whether the revision is a new one.
func (r *retention) confirm(revision uint64, sentAt, now time.Time) bool {
	revised := revision != r.confirmed
	r.confirmed = revision
	r.tail.Confirm(revision, sentAt, now)
	return revised
}

func (r *retention) keepDeletes(keys []string, revision uint64) {
	for _, key := range keys {
		r.tail.Keep(revision, key, nil)
	}
}

// addTail adds the tail's changes to a write, but for the keys of which the write has something newer.
func (r *retention) addTail(w *replay.Write) {
	changes := r.tail.Latest()
	for _, key := range w.Deletes {
		delete(changes, key)
	}
	for _, put := range w.Puts {
		delete(changes, put.Key)
	}
	for key, value := range changes {
		if value == nil {
			w.Deletes = append(w.Deletes, key)
		} else {
			w.Puts = append(w.Puts, replay.Entry{Key: key, Value: value})
		}
	}
}
