package group

import (
	"context"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/liveness"
	"github.com/holdfast/holdfast/replay"
)

// presenceFunc asks the wire after a worker.
type presenceFunc func(context.Context, ID) (replay.Presence, error)

// presenceOn gives up soon, since the heartbeats wait for it, and the worker's subscription may be on a node that is frozen.
func presenceOn(wire replay.Wire, lease time.Duration) presenceFunc {
	return func(ctx context.Context, id ID) (replay.Presence, error) {
		ctx, cancel := context.WithTimeout(ctx, min(callTimeout, lease/4))
		defer cancel()
		return wire.Presence(ctx, id)
	}
}

// evictor gathers the evidence on members for a [liveness.Observer], and carries out its verdicts.
type evictor struct {
	lease     time.Duration
	registrar *registrar
	presence  presenceFunc
	// nudge makes a member beat.
	nudge func(ID)
	log   *slog.Logger
}

// evictSilent removes the silent members that are gone.
func (e *evictor) evictSilent(ctx context.Context, observer *liveness.Observer, ages liveness.Ages) error {
	for _, id := range observer.Suspects(ages) {
		if id == e.registrar.self {
			continue
		}
		presence, err := e.presence(ctx, id)
		if err != nil {
			return err
		}
		if err := e.evict(ctx, id, observer.Judge(id, presence, ages[id], time.Now())); err != nil {
			return err
		}
	}
	return nil
}

// prepareToJoin returns once each member has been heard from or evicted, or has been waited for long enough.
func (e *evictor) prepareToJoin(ctx context.Context) error {
	ages, err := e.awaitLostGroup(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	observer := liveness.NewObserver(e.lease, 0, began)
	for {
		wait, err := e.lookAtMembers(ctx, observer, ages, began)
		if err != nil || !wait {
			return err
		}
		if !core.Sleep(ctx, liveness.JoinPause(time.Since(began))) {
			return ctx.Err()
		}
		reading, err := e.registrar.beat(ctx)
		if err != nil {
			return err
		}
		ages = reading.Ages
	}
}

// awaitLostGroup returns the ages of the members once there are any, or once the server cannot have lost them.
func (e *evictor) awaitLostGroup(ctx context.Context) (liveness.Ages, error) {
	for looks := 0; ; looks++ {
		reading, err := e.registrar.beat(ctx)
		if err != nil || len(reading.Ages) > 0 || liveness.MayFound(reading, e.lease) {
			return reading.Ages, err
		}
		if looks == 0 {
			e.log.Info("the store has only just restarted, so this worker waits for any others that it may have lost",
				"at_most", e.lease)
		}
		if !core.Sleep(ctx, liveness.BeatEvery) {
			return nil, ctx.Err()
		}
	}
}

func (e *evictor) lookAtMembers(
	ctx context.Context, observer *liveness.Observer, ages liveness.Ages, began time.Time,
) (wait bool, _ error) {
	for _, id := range e.registrar.latest.get().memberIDs() {
		waited := time.Since(began)
		presence, err := e.presence(ctx, id)
		if err != nil {
			return false, err
		}
		finding := observer.BeforeJoining(id, presence, ages[id], waited, time.Now())
		if finding.Nudge {
			e.nudge(id)
		}
		if err := e.evict(ctx, id, finding.Verdict); err != nil {
			return false, err
		}
		wait = wait || finding.Wait
	}
	return wait, nil
}

// evict acts on a verdict.
func (e *evictor) evict(ctx context.Context, id ID, verdict liveness.Verdict) error {
	if verdict == liveness.Undecided {
		return nil
	}
	var name string
	err := e.registrar.update(ctx, func(v *View, serverTime time.Time) bool {
		m := v.Member(id)
		if m == nil {
			name = "" // another worker was quicker
			return false
		}
		name = m.Name
		v.Remove(id)
		if verdict == liveness.Crashed {
			v.noteCrash(id, serverTime.UnixMilli())
		}
		return true
	})
	if err == nil && name != "" {
		e.log.Warn("a worker has been evicted", "worker", name, "cause", verdict.String())
	}
	return err
}
