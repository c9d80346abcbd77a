package group

import (
	"context"
	"slices"
	"time"
)

const (
	beatEvery = 100 * time.Millisecond
	// A member that has been silent for silentAfter is gone if it has no subscription either.
	silentAfter = 250 * time.Millisecond
	// After an outage, the others have resubscribeGrace to come back.
	resubscribeGrace = 500 * time.Millisecond

	// ProbationAfter is how many crashes in a row put a group on probation. Those
	// more than crashMemory apart are not in a row.
	ProbationAfter = 2
	crashMemory    = time.Minute
	keptCrashes    = 16
)

// beat keeps the lease, follows the view, and evicts the members that are gone.
func (g *Group) beat(ctx context.Context) {
	// A worker that has not been hearing from Redis cannot blame the others for their silence.
	last, steadySince := time.Now(), time.Time{}
	for {
		view, _ := g.View()
		pause := beatEvery
		if len(view.Members) == 1 { // whoever joins says so
			pause = min(max(g.config.Lease/5, beatEvery), time.Second)
		}
		select {
		case <-time.After(pause):
		case <-g.poke:
		case <-ctx.Done():
			return
		}
		ages, err := g.refresh(ctx)
		if err != nil || time.Since(last) > pause+resubscribeGrace {
			steadySince = time.Now()
		}
		if last = time.Now(); err == nil {
			_ = g.evict(ctx, ages, time.Since(steadySince)) // the next beat tries again
		}
		g.repeat(last)
	}
}

func (g *Group) refresh(ctx context.Context) (map[ID]time.Duration, error) {
	if err := g.talking.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer g.talking.Release(1)
	ages, _, err := g.exchange(ctx, nil)
	return ages, err
}

// sweep evicts those that are gone before this worker joins, so that it founds the group if
// they all are. One that has only just been killed has yet to be silent for long enough.
func (g *Group) sweep(ctx context.Context) error {
	for deadline := time.Now().Add(resubscribeGrace); ; time.Sleep(beatEvery / 4) {
		ages, err := g.refresh(ctx)
		if err == nil {
			err = g.evict(ctx, ages, g.config.Lease)
		}
		view, _ := g.View()
		listens := true
		for i := 0; err == nil && listens && i < len(view.Members); i++ {
			listens, err = g.listens(ctx, view.Members[i].ID)
		}
		if err != nil || listens || time.Now().After(deadline) {
			return err
		}
	}
}

// evict removes the silent members that are gone, given how long this worker has been hearing from Redis.
func (g *Group) evict(ctx context.Context, ages map[ID]time.Duration, steady time.Duration) error {
	for id, age := range ages {
		if id == g.Self || steady < resubscribeGrace {
			continue
		}
		listens, err := g.listens(ctx, id)
		if err != nil {
			return err
		}
		if listens && min(age, steady) < g.config.Lease {
			continue
		}
		name := ""
		err = g.update(ctx, func(v *View) bool {
			m := v.Member(id)
			if name = ""; m != nil {
				name = m.Name
				if v.Remove(id); !listens {
					v.noteCrash(id, g.now)
				}
			}
			return m != nil
		})
		if err != nil {
			return err
		}
		if name != "" {
			why := map[bool]string{false: "its process is gone", true: "its lease has expired"}[listens]
			g.config.Worker.Log.Warn("a worker has been evicted", "worker", name, "cause", why)
		}
	}
	return nil
}

// listens gives up soon, since the heartbeats wait for it, and the member's channel may be on a node that is frozen.
func (g *Group) listens(ctx context.Context, id ID) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, min(callPatience, g.config.Lease/4))
	defer cancel()
	return g.Hub.Listens(ctx, id)
}

func (v *View) noteCrash(id ID, now int64) {
	if now-v.LastCrash > crashMemory.Milliseconds() {
		v.Crashes = 0
	}
	v.Crashed = append(v.Crashed[max(len(v.Crashed)+1-keptCrashes, 0):], id)
	if v.Crashes, v.LastCrash = v.Crashes+1, now; v.Crashes >= ProbationAfter {
		v.BeginProbation()
	}
}

// BeginProbation gives every member a turn.
func (v *View) BeginProbation() {
	v.Probation = nil
	for _, m := range v.Members {
		v.Probation = append(v.Probation, m.ID)
	}
}

// PassTurn notes that a member has no suspects left.
func (v *View) PassTurn(id ID) {
	if len(v.Probation) > 0 && v.Probation[0] == id {
		if v.Probation = slices.Delete(v.Probation, 0, 1); len(v.Probation) == 0 {
			v.Crashes = 0
		}
	}
}
