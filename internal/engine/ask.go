package engine

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/worker"
)

// How long the other workers have to answer.
const (
	lookTimeout    = time.Second
	resolveTimeout = 30 * time.Second
)

// question is what one worker asks or tells the others. One of its parts is set.
type question struct {
	Status bool
	// Where is a message id.
	Where string
	// Letters are to be redriven, or else discarded.
	Letters []letterID
	Redrive bool
	// Flush names a component that can deliver no more until the bolts below it have settled what they keep.
	Flush string
	// RolledBack says that the store has lost writes.
	RolledBack bool
	// Busy asks whether the worker has any tuple.
	Busy bool
	// WholeFloors says that a worker has missed changes to the exceptions of a floor.
	WholeFloors bool
	// Replays is for the tasks of a stateful bolt.
	Replays *replayNote
}

type letterID struct {
	Source uuid.UUID
	Seq    uint64
}

type answer struct {
	Status    *status.Worker
	Sightings sightings
	Resolved  int
	Busy      bool
	Error     string
}

// peers puts questions to the other workers.
type peers = group.Service[question, answer]

// ask returns the answers that come within a timeout, and how many have not.
func ask(ctx context.Context, p *peers, timeout time.Duration, q question) (answers map[group.ID]answer, missing int) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return p.Ask(ctx, q)
}

// responder takes the other workers' questions to the shells that can answer them.
// It does nothing until the run is ready, and all its fields are set by then.
type responder struct {
	life    *life
	worker  *worker.Worker
	monitor *monitor
	finder  *finder
	letters *deadLetters
	flusher *flusher
	losses  *losses
	floors  *floorExchange
	replays *replayNotes
}

// answer is called on a goroutine of its own for each question.
func (r *responder) answer(q question) (a answer) {
	switch {
	case !r.life.ready():
	case q.Status:
		a.Status = new(r.monitor.Status())
	case q.Where != "":
		a.Sightings = r.finder.look(q.Where)
	case q.Flush != "":
		r.flusher.flushBelow(r.worker.Alive, q.Flush)
	case q.RolledBack:
		r.losses.probeStore()
	case q.Busy:
		a.Busy = r.worker.Trees.Len() > 0
	case q.Replays != nil:
		r.replays.hear(q.Replays)
	case q.WholeFloors:
		r.floors.wholeWanted.Store(true)
	default:
		var err error
		a.Resolved, err = r.letters.resolveHere(r.worker.Alive, q)
		if err != nil {
			a.Error = r.worker.Name + ": " + err.Error()
		}
	}
	return a
}

// reconnected hears that the store is back after an outage, in which it may have lost writes.
func (r *responder) reconnected() {
	if r.life.ready() {
		r.losses.probeStore()
	}
}
