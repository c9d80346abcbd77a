package group

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/liveness"
	"github.com/holdfast/holdfast/internal/wake"
)

// heartbeat keeps a worker's lease and its standing, follows the view, and evicts the
// members that are gone. It belongs to the goroutine that runs it.
type heartbeat struct {
	latest    *latestView
	registrar *registrar
	standing  *standing
	evictor   *evictor
	observer  *liveness.Observer

	session     func() liveness.Session
	beatNow     wake.Signal
	reconnected func()
	afterBeat   func(now time.Time)
}

func (h *heartbeat) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		pause := h.observer.Pause(len(h.latest.get().Members))
		timer.Reset(pause)
		select {
		case <-timer.C:
		case <-h.beatNow:
		case <-ctx.Done():
			return
		}
		h.beat(ctx, pause)
	}
}

func (h *heartbeat) beat(ctx context.Context, pause time.Duration) {
	proof := liveness.Proof{Session: h.session(), Sent: time.Now()}
	reading, err := h.registrar.beat(ctx)
	if err == nil {
		h.standing.renew(ctx, proof, reading.Ages)
	}
	now := time.Now()
	reconnected := h.observer.Note(liveness.Beat{Pause: pause, Ended: now, Session: h.session(), Failed: err != nil})
	if reconnected {
		h.reconnected()
	}
	_ = h.evictor.evictSilent(ctx, h.observer, reading.Ages) // the next heartbeat tries again
	h.afterBeat(now)
}
