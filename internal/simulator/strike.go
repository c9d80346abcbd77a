package simulator

import (
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/memserver"
	"github.com/holdfast/holdfast/internal/simulator/model"
	"github.com/holdfast/holdfast/internal/simulator/plan"
)

const (
	// rolledBack is how much of its past the store loses in a rollback.
	rolledBack = time.Second
	// What a worker has written may be lost for atRisk. It makes up for a rollback within rewriteWithin.
	atRisk        = 4 * time.Second
	rewriteWithin = 6 * time.Second
)

// striker does to the workers and the server what a fault says. It is safe for concurrent use.
//
// A write that the store loses is gone for good if its worker dies too, and then no result could be
// checked. So the striker skips a rollback that would follow a death or the end of the run,
// and a death that would follow a rollback.
type striker struct {
	lease    time.Duration
	server   *memserver.Server
	group    *group
	recorder *recorder

	mu sync.Mutex
	// Each of these is the end of a time in which some faults are skipped.
	serverDown, afterDeath, afterRollback time.Time
	// owners are the processes that were running at the last rollback. No others can have had writes in it.
	owners []*process
}

// strike reports whether the fault has struck.
func (s *striker) strike(fault plan.Fault, caller *process) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	victim := caller
	if fault.Target != plan.Caller && fault.Target < plan.MaxWorkers {
		victim = s.group.at(fault.Target)
	}
	struck := true
	switch fault.Kind {
	case plan.Crash, plan.Freeze, plan.CutOff, plan.Stop:
		struck = victim != nil && s.strikeWorker(fault, victim)
	case plan.Outage, plan.Rollback:
		struck = s.strikeServer(fault, victim)
	case plan.Join:
		s.group.supervise(fault.Target)
	}
	if struck && victim != nil {
		s.recorder.logf("FAULT %s for %v, with target %d or %s", fault.Kind, fault.Lasts, fault.Target, victim.name)
	} else if struck {
		s.recorder.logf("FAULT %s for %v, with target %d", fault.Kind, fault.Lasts, fault.Target)
	}
	return struck
}

func (s *striker) strikeWorker(fault plan.Fault, victim *process) bool {
	// To the others, a worker that is away for most of its lease may be as good as dead.
	isDeath := fault.Kind == plan.Crash || fault.Kind != plan.Stop && fault.Lasts > s.lease/4
	if isDeath && time.Now().Before(s.afterRollback) {
		return false
	}
	if isDeath {
		s.noteDeath(fault.Lasts)
	}
	switch fault.Kind {
	case plan.Crash:
		victim.crash(fault.Lasts)
	case plan.Freeze:
		victim.freeze(fault.Lasts)
	case plan.CutOff:
		victim.client.Cut()
		time.AfterFunc(fault.Lasts, victim.client.Mend)
	default:
		victim.stop(fault.Lasts)
	}
	return true
}

func (s *striker) strikeServer(fault plan.Fault, victim *process) bool {
	now := time.Now()
	ownersAreGone := now.Before(s.afterDeath) || s.group.hasEnded()
	if !now.After(s.serverDown) || fault.Kind == plan.Rollback && ownersAreGone {
		return false
	}
	s.serverDown = now.Add(fault.Lasts)
	var lose time.Duration
	if fault.Kind == plan.Rollback {
		lose = rolledBack
		s.owners = s.group.processes()
	}
	// An outage that comes after a rollback holds up the writes that make up for it.
	if fault.Kind == plan.Rollback || now.Before(s.afterRollback) {
		s.afterRollback = s.serverDown.Add(s.lease + rewriteWithin)
	}
	if fault.FrozenAfter > 0 && victim != nil {
		victim.freeze(fault.Lasts + fault.FrozenAfter)
		s.recorder.update(func(h *model.History) { h.EvictedInRollback = fault.FrozenAfter >= s.lease })
	}
	s.server.Stop()
	time.AfterFunc(fault.Lasts, func() {
		s.server.Start(lose)
		s.recorder.logf("the server is back")
	})
	return true
}

// noteDeath keeps rollbacks away until what a worker had written is safe, which may be after it is back.
func (s *striker) noteDeath(awayFor time.Duration) {
	if safe := time.Now().Add(awayFor + atRisk); safe.After(s.afterDeath) {
		s.afterDeath = safe
	}
}

// noteUncleanExit hears of a death that may not be the striker's doing, and so may be too close to a rollback.
func (s *striker) noteUncleanExit(p *process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noteDeath(0)
	if time.Now().Before(s.afterRollback) && slices.Contains(s.owners, p) {
		s.recorder.update(func(h *model.History) { h.LostWithItsOwner = true })
	}
}
