// Package model judges a simulation by the eight guarantees of docs/guarantees.md.
//
// It is pure and naive, and imports nothing of the engine. It works out in plain loops what a
// plan's input must lead to, and compares that with the [History] that the simulator has recorded.
package model

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/simulator/plan"
)

// History is what could be seen of a simulation from outside the engine.
type History struct {
	// Events is in the order in which they happened. It has nothing that a process did after its crash.
	Events []Event
	// Failures are those that spouts have heard of.
	Failures []Failure
	// Dead is the dead letters that were in the store at the end.
	Dead      []DeadLetter
	Processes []Process
	// Struck has the kinds of fault that did happen.
	Struck map[plan.FaultKind]bool
	// HealedAt is when the last of them was over.
	HealedAt time.Duration
	// LostWithItsOwner says that a worker which was running at a rollback died before it can have made up for that.
	LostWithItsOwner bool
	// EvictedInRollback says that a worker was frozen from a rollback until after its lease. It may then name a loss.
	EvictedInRollback bool
	// StartedOver says that a bounded run was begun again, as it is by a worker that starts after its end.
	StartedOver bool
	// Unsettled, if set, says how the group had failed to come to rest when its time was up.
	Unsettled string
}

// EventKind is a step in the life of a message.
type EventKind string

// The kinds of event.
const (
	// Emitted means that the engine has taken a message from a spout that reads a partition.
	Emitted EventKind = "emitted"
	// Confirmed means that the engine has told the sender that a message is stored.
	Confirmed EventKind = "confirmed"
	// Delivered means that a bolt has seen a tuple of a message.
	Delivered EventKind = "delivered"
	// Arrived means that a sink has done its work for a tuple, and is about to ack it.
	Arrived EventKind = "arrived"
	// Killed means that a tuple is about to kill its process.
	Killed EventKind = "killed"
	// Acked and Failed are the verdicts that a spout hears.
	Acked  EventKind = "acked"
	Failed EventKind = "failed"
)

// Event is something that happened to a tuple at a node.
type Event struct {
	Kind EventKind
	// At is counted from the start of the simulation.
	At    time.Duration
	Node  int
	Tuple plan.Tuple
	// Reader numbers the call of a spout's function that has emitted the message.
	Reader int
}

// Failure is one failed attempt, as the engine has reported it.
type Failure struct {
	Tuple             plan.Tuple
	Cause             string
	Component, Worker string
	Attempt           int
	Error             string
}

// DeadLetter is a message that the engine has given up on.
type DeadLetter struct {
	Source string
	Tuple  plan.Tuple
	Error  string
}

// Outcome is how a process ended.
type Outcome string

// The outcomes.
const (
	// Clean is the end of a bounded run, or a stop that drained.
	Clean   Outcome = "clean"
	Crashed Outcome = "crashed"
	// GaveUp is an error that faults may cause: a drain that timed out, or a worker that lost its place.
	GaveUp Outcome = "gave up"
	// NamedLoss is the error for writes that the store has lost and that nobody could make again.
	NamedLoss Outcome = "named a loss"
	// Broke is any other error.
	Broke Outcome = "broke"
)

// Process is one life of a worker.
type Process struct {
	Name    string
	Outcome Outcome
	Error   string
	// ReadyAfterLoss says that it was started after a loss had been named, and ran all the same.
	ReadyAfterLoss bool
}

// Injected returns the text of the error that the simulator injects into a bolt.
func Injected(bolt string) string { return "injected into " + bolt + "." }

// messagesWith returns the numbers of the messages that have an event of some kind.
func (h *History) messagesWith(kinds ...EventKind) map[int]bool {
	messages := map[int]bool{}
	for _, kind := range kinds {
		for _, e := range h.Events {
			if e.Kind == kind {
				messages[e.Tuple.Message] = true
			}
		}
	}
	return messages
}

// ended reports whether any process has had one of some outcomes.
func (h *History) ended(outcomes ...Outcome) bool {
	return slices.ContainsFunc(h.Processes, func(p Process) bool { return slices.Contains(outcomes, p.Outcome) })
}

func (h *History) struckAny(kinds ...plan.FaultKind) bool {
	for _, kind := range kinds {
		if h.Struck[kind] {
			return true
		}
	}
	return false
}
