package engine

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/recovery"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
)

const (
	// lossIDLength is in letters and digits.
	lossIDLength = 8
	// successorTimeout is how long a worker that has lost a partition looks for the first write of the next owner.
	successorTimeout = 30 * time.Second
	// lastLookTimeout is how long a worker that is stopping still waits for one such look.
	lastLookTimeout = time.Second
)

// losses deals with a store that has gone back in time. It has the lost writes made again,
// and stops the group if nobody can make them. It is safe for concurrent use.
type losses struct {
	group      *group.Group
	peers      *peers
	components *components
	worker     *worker.Worker
	life       *life
	entry      *entry
	// timeout is how long the worker tries to store a loss.
	timeout time.Duration
	// seen is set once the run has been stopped for a loss.
	seen atomic.Bool
}

// noteRollback has all that is stored written again, or at least checked, on every worker.
func (l *losses) noteRollback() {
	l.probeStore()
	l.peers.Tell(question{RolledBack: true})
}

// probeStore has each of this worker's partitions find out at once whether the store still has it.
func (l *losses) probeStore() {
	if !l.life.ready() {
		return
	}
	l.entry.resave.Raise()
	for _, s := range l.components.sources {
		s.ProbeStore()
	}
	for _, b := range l.components.states {
		b.Doubt()
	}
}

// checkSuccessor is for a partition that was taken from this worker. If the store had gone back
// in time before the next owner read it, only this worker can tell.
func (l *losses) checkSuccessor(ctx context.Context, c journal.Copy) {
	if c.History.Revision == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, successorTimeout)
	defer cancel()
	pause := backoff.Doubling{First: retryPause, Max: time.Second}
	for !l.lookAtSuccessor(ctx, c) {
		if pause.Sleep(ctx) {
			continue
		}
		// The run may have ended before the store has answered, and nobody else could name the loss.
		last, cancel := context.WithTimeout(l.worker.Process, lastLookTimeout)
		l.lookAtSuccessor(last, c)
		cancel()
		return
	}
}

// lookAtSuccessor reports whether it has found out what the next owner has read.
func (l *losses) lookAtSuccessor(ctx context.Context, c journal.Copy) bool {
	stored, err := c.Log.History(ctx)
	missed, known := c.Missed(stored)
	if missed > 0 {
		l.noteLoss(fmt.Sprintf("the last %d writes to partition %s, which was taken over "+
			"before its owner could write them again", missed, c.Log.Partition.Name))
	}
	return err == nil && known
}

// noteLoss stops every worker, and has the store refuse all starts until an operator has accepted the loss.
// It returns once the store knows of it.
func (l *losses) noteLoss(what string) {
	ctx, cancel := context.WithTimeout(l.worker.Process, l.timeout)
	defer cancel()
	loss := journal.Loss{ID: strings.ToLower(rand.Text()[:lossIDLength]), What: []string{what}}
	noted := loss
	err := l.entry.amend(ctx, func(run *journal.Run) {
		run.Loss = recovery.AddLoss(run.Loss, loss)
		noted = run.Loss
	})
	if err == nil {
		err = amendView(ctx, l.group, func(v *group.View) { v.Loss = noted })
	}
	if err != nil {
		l.life.fail(fmt.Errorf("%w: %s. That could not be stored, so the next start will not be refused: %w",
			replay.ErrRolledBack, what, err))
		return
	}
	l.stopFor(noted)
}

// stopFor ends the run at the first news of a loss.
func (l *losses) stopFor(loss journal.Loss) {
	if loss.ID == "" {
		return
	}
	first := !l.seen.Swap(true)
	if first {
		l.life.fail(recovery.LossError(loss))
	}
}
