package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/inspect"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/task"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// Where finds the messages with an id. It looks in the order in which a message
// moves, so one that moves on meanwhile is not missed.
func (r *Run) Where(ctx context.Context, id string) (status.Whereabouts, error) {
	match, w, since := inspect.Matcher(id), status.Whereabouts{Messages: []status.Message{}}, r.started
	for _, s := range r.sources {
		found, remembered := s.Find(match)
		if w.Messages = append(w.Messages, found...); remembered.After(since) {
			since = remembered
		}
	}
	if slices.ContainsFunc(w.Messages, func(m status.Message) bool { return m.State == status.Queued }) {
		r.place(match, w.Messages)
	}
	var err error
	if most := len(w.Messages) + source.MaxMatches; r.Dead() > 0 {
		err = r.DeadLetters(ctx, func(letter replay.DeadLetter) bool {
			if match(letter.ID) {
				w.Messages = append(w.Messages, inspect.Letter(letter))
			}
			return len(w.Messages) < most
		})
	}
	if len(w.Messages) == 0 {
		w.Unknown = fmt.Sprintf("It is not pending, and not a dead letter. It never arrived, or was discarded, or it completed before %s, "+
			"which is as far back as this worker's receipts go. An id that no caller gave or was told gets no receipt.", since.Format(time.RFC3339))
	}
	return w, err
}

// place takes a census, and adds to each message where its tuples are.
func (r *Run) place(match func(tuple.ID) bool, messages []status.Message) {
	for _, b := range r.graph.Bolts {
		var roots []tuple.Anchor
		var spots []task.Spot
		b.Locate(func(root tuple.Root, spot task.Spot) {
			if spot.State != "" {
				roots, spots = append(roots, tuple.Anchor{Root: root}), append(spots, spot)
			}
		})
		origins := make([]worker.Origin, len(roots))
		r.worker.Trees.Origins(roots, origins)
		for n, origin := range origins {
			if origin.Attempt == 0 || !match(origin.ID) {
				continue
			}
			if i := slices.IndexFunc(messages, func(m status.Message) bool {
				return m.UUID == origin.ID.UUID().String() && m.Attempt == origin.Attempt
			}); i >= 0 {
				addPlace(&messages[i], b.Name(), spots[n])
			}
		}
	}
}

func addPlace(m *status.Message, bolt string, spot task.Spot) {
	if m.State == status.Queued || m.State == status.Held && spot.State == status.Running {
		m.State = spot.State
	}
	for i, p := range m.Places {
		if p.Bolt == bolt && p.State == spot.State && p.Detail == spot.Detail && (p.Task == nil && spot.Task < 0 || p.Task != nil && *p.Task == spot.Task) {
			m.Places[i].Tuples++
			return
		}
	}
	place := status.Place{Bolt: bolt, State: spot.State, Detail: spot.Detail, Tuples: 1}
	if spot.Task >= 0 {
		place.Task = &spot.Task
	}
	m.Places = append(m.Places, place)
}

// Store returns the run's store.
func (r *Run) Store() replay.Store { return r.store }
