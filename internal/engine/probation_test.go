package engine_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/memserver"
	"github.com/holdfast/holdfast/replay"
)

// headOf returns the head that a call writes to a source's partition.
func headOf(call memserver.Call) (_ journal.Head, found bool) {
	if call.Op != memserver.Write {
		return journal.Head{}, false
	}
	for _, put := range call.Write.Puts {
		if put.Key == journal.HeadKey {
			head, err := journal.Heads.Decode(put.Value)
			return head, err == nil
		}
	}
	return journal.Head{}, false
}

func TestGuarantee5AWorkerIsNotAcquittedWhileTheStoreHasItsTrialAsRunning(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		server := memserver.New()
		start := func(store replay.Store, handle func(context.Context, int) error) *holdfasttest.Worker {
			topology := holdfast.New("trial")
			holdfast.Bolt(holdfast.Spout(topology, "in", e2e.Emitting(1)), "work", e2e.Tap(handle))
			return holdfasttest.Start(t, topology, store, quiet)
		}
		for range 3 {
			w := start(server.Connect(), func(ctx context.Context, _ int) error { return e2e.Hang(ctx) })
			time.Sleep(time.Second)
			w.Crash()
		}

		var begun atomic.Bool
		ending := make(chan struct{})
		client := server.Connect()
		client.Intercept(func(call memserver.Call) (fate memserver.Fate) {
			switch head, isHead := headOf(call); {
			case head.Suspects.Running.Size > 0:
				begun.Store(true)
			case isHead && begun.Swap(false):
				close(ending)
				fate.Delay = 2 * time.Second
			}
			return fate
		})
		start(client, func(context.Context, int) error { return nil })
		onProbation := func() bool {
			view, _, err := group.Read(t.Context(), server.Connect().Groups(), "trial", "main")
			e2e.Must(t, err)
			return len(view.Probation) > 0
		}
		<-ending
		time.Sleep(time.Second)
		e2e.Equal(t, "the probation is on before the end of the trial is stored", onProbation(), true)
		time.Sleep(2 * time.Second)
		e2e.Equal(t, "the probation is on afterwards", onProbation(), false)
	})
}
