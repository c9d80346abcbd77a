package engine

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/recovery"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
)

// wiper deletes what a founder does not keep of an earlier run, and sees that it stays deleted.
//
// Owners make up for a rollback by writing their own changes again. That would not remove what
// the rollback had brought back of an earlier run, so no run begins while the store may still lose a wipe.
type wiper struct {
	store  runStore
	worker *worker.Worker

	mu sync.Mutex
	// wiped has the claims on the partitions that have been wiped, and emptied those on the ones that keep nothing.
	wiped, emptied []*journal.Log
}

// wipe carries out the stages in order. It fails with [replay.ErrRolledBack] if the store has lost any of that.
func (w *wiper) wipe(ctx context.Context, stages [][]recovery.Wipe) error {
	for _, stage := range stages {
		err := atOnce(stage, func(wipe recovery.Wipe) error { return w.wipeUnit(ctx, wipe) })
		if err != nil {
			return err
		}
	}
	if err := w.awaitSync(ctx); err != nil {
		return err
	}
	// Only here may the store forget a partition, since that ends the claim on it.
	return atOnce(w.emptied, func(log *journal.Log) error { return log.Clear(ctx) })
}

func (w *wiper) awaitSync(ctx context.Context) error {
	if len(w.wiped) == 0 || w.store.atRisk() == 0 {
		return nil
	}
	w.worker.Log.Info("waiting until the store has synced the deletion of an earlier run", "for", w.store.atRisk())
	if !core.Sleep(ctx, w.store.atRisk()) {
		return ctx.Err()
	}
	// This write changes nothing, and is refused if the store has lost the one before.
	probe := replay.Write{Deletes: []string{journal.AbsentKey}}
	return atOnce(w.wiped, func(log *journal.Log) error { return log.Commit(ctx, probe) })
}

func (w *wiper) wipeUnit(ctx context.Context, wipe recovery.Wipe) error {
	set, _ := group.SplitUnit(wipe.Unit)
	reader := w.store.unit(wipe.Unit)
	log, err := journal.Claim(ctx, reader.Store, reader.Partition, w.worker.Warner(set))
	if err != nil {
		return err
	}
	w.mu.Lock()
	w.wiped = append(w.wiped, log)
	if wipe.Fate == recovery.Clear {
		w.emptied = append(w.emptied, log)
	}
	w.mu.Unlock()
	if wipe.Fate == recovery.Reset {
		return log.Rewind(ctx)
	}
	return log.Commit(ctx, replay.Write{Restore: true, Clear: true})
}

// atOnce calls do for each of some partitions, so many at a time that they share the store's syncs.
func atOnce[T any](partitions []T, do func(T) error) error {
	var calls errgroup.Group
	calls.SetLimit(claimsAtOnce)
	for _, p := range partitions {
		calls.Go(func() error { return do(p) })
	}
	return calls.Wait()
}
