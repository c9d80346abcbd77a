package model

import (
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/simulator/plan"
)

// checkFailures demands that each failed attempt has a cause among the faults, and names its place.
func (j *judge) checkFailures() {
	for _, f := range j.history.Failures {
		switch {
		case f.Component == "" || f.Worker == "" || f.Attempt < 1:
			j.reportf(NamedFailures, "the failure %+v lacks its place or its attempt", f)
		case f.Cause == "failed" && !j.explainsError(f):
			j.reportf(NamedFailures, "the failure %+v is not one that its bolt has had", f)
		case f.Cause != "failed" && !j.explainsCause(f):
			j.reportf(SlowIsNotLost, "no fault explains the failure %+v", f)
		}
	}
}

func (j *judge) explainsError(f Failure) bool {
	if strings.Contains(f.Error, Injected(f.Component)) || j.isLateByLoss(f.Error) {
		return true
	}
	// A pair fails if its other tuple has timed out.
	return strings.HasPrefix(f.Component, string(plan.Pair)) && j.history.Struck[plan.Freeze]
}

// isLateByLoss reports whether an error may be that of a message which is read again, as its cursor has been lost for good.
func (j *judge) isLateByLoss(err string) bool {
	return ExcuseOf(j.history) != NoExcuse && strings.Contains(err, "the tuple is late")
}

func (j *judge) explainsCause(f Failure) bool {
	h := j.history
	switch f.Cause {
	case "hung", "held":
		return h.struckAny(plan.HungHandler, plan.Freeze)
	case "lost":
		return h.ended(Crashed, GaveUp, NamedLoss, Broke) || h.struckAny(plan.Freeze, plan.CutOff, plan.Outage, plan.Rollback,
			plan.LostRequests, plan.LostReplies, plan.SlowStore, plan.LostFrames, plan.LateFrames)
	case "crashed":
		// A killer's own crashes must not be laid on a message that ran at another time.
		isKiller := func(p plan.Poison) bool { return p.Kind == plan.Kills && p.Message == f.Tuple.Message }
		return slices.ContainsFunc(j.plan.Poisons, isKiller) || h.ended(GaveUp, NamedLoss, Broke) ||
			h.struckAny(plan.Crash, plan.Freeze, plan.CutOff, plan.Outage, plan.Rollback)
	}
	return false
}

// checkInnocents demands that only poison messages are dead.
func (j *judge) checkInnocents() {
	for _, letter := range j.history.Dead {
		if letter.Tuple.Key != plan.PoisonKey && !j.isLateByLoss(letter.Error) {
			j.reportf(PoisonAlone, "the innocent %+v of %s is a dead letter: %s", letter.Tuple, letter.Source, letter.Error)
		}
	}
}

// checkPoison demands that each poison message is dead.
func (j *judge) checkPoison() {
	if j.history.StartedOver {
		return // A new run clears the dead letters of the last.
	}
	dead := map[int]bool{}
	for _, letter := range j.history.Dead {
		dead[letter.Tuple.Message] = true
	}
	accepted := j.history.messagesWith(Confirmed, Delivered)
	for _, poison := range j.plan.Poisons {
		if accepted[poison.Message] && !dead[poison.Message] {
			j.reportf(NoLoss, "the poison message %d is no dead letter", poison.Message)
		}
	}
}
