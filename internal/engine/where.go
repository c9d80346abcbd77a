package engine

import (
	"context"
	"fmt"
	"reflect"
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

// sightings is what one worker has of the messages with some id.
type sightings struct {
	Messages []status.Message
	Tuples   []sighting
	// Since is how far back its receipts go.
	Since time.Time
}

type sighting struct {
	UUID    string
	Attempt int
	Place   status.Place
}

// Where finds the messages with an id, on any worker. It looks in the order in which
// a message moves, so one that moves on meanwhile is not missed.
func (r *Run) Where(ctx context.Context, id string) (status.Whereabouts, error) {
	all := r.look(id)
	answers, missing := r.ask(ctx, lookPatience, question{Where: id})
	for _, a := range answers {
		all.Messages, all.Tuples = append(all.Messages, a.Sightings.Messages...), append(all.Tuples, a.Sightings.Tuples...)
		if a.Sightings.Since.After(all.Since) {
			all.Since = a.Sightings.Since
		}
	}
	for _, seen := range all.Tuples {
		if i := slices.IndexFunc(all.Messages, func(m status.Message) bool { return m.UUID == seen.UUID && m.Attempt == seen.Attempt }); i >= 0 {
			addPlace(&all.Messages[i], seen.Place)
		}
	}
	w, match, most := status.Whereabouts{Messages: all.Messages}, inspect.Matcher(id), len(all.Messages)+source.MaxMatches
	var err error
	if r.deadHere() > 0 || len(answers)+missing > 0 {
		err = r.DeadLetters(ctx, func(letter replay.DeadLetter) bool {
			if match(letter.ID) {
				w.Messages = append(w.Messages, inspect.Letter(letter))
			}
			return len(w.Messages) < most
		})
	}
	switch {
	case len(w.Messages) > 0:
	case missing > 0:
		w.Unknown = fmt.Sprintf("It is not a dead letter, and none of the workers that answered has it, but %d did not.", missing)
	default:
		w.Unknown = fmt.Sprintf("It is not pending, and not a dead letter. It never arrived, or was discarded, or it completed before %s, "+
			"which is as far back as the receipts go. An id that no caller gave or was told gets no receipt.", all.Since.Format(time.RFC3339))
	}
	return w, err
}

// look searches this worker's sources, and takes a census.
func (r *Run) look(id string) sightings {
	match, seen := inspect.Matcher(id), sightings{Messages: []status.Message{}, Since: r.started}
	for _, s := range r.sources {
		found, remembered := s.Find(match)
		if seen.Messages = append(seen.Messages, found...); remembered.After(seen.Since) {
			seen.Since = remembered
		}
	}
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
			if origin.Attempt > 0 && match(origin.ID) {
				seen.Tuples = append(seen.Tuples, sighting{origin.ID.UUID().String(), origin.Attempt, r.placeOf(b.Name(), spots[n])})
			}
		}
	}
	return seen
}

func (r *Run) placeOf(bolt string, spot task.Spot) status.Place {
	place := status.Place{Bolt: bolt, Worker: r.worker.Name, State: spot.State, Detail: spot.Detail, Tuples: 1}
	if spot.Task >= 0 {
		place.Task = &spot.Task
	}
	return place
}

func addPlace(m *status.Message, place status.Place) {
	if m.State == status.Queued || m.State == status.Held && place.State == status.Running {
		m.State = place.State
	}
	for i, p := range m.Places {
		if p.Tuples = 1; reflect.DeepEqual(p, place) {
			m.Places[i].Tuples++
			return
		}
	}
	m.Places = append(m.Places, place)
}

// Store returns the run's store.
func (r *Run) Store() replay.Store { return r.store }
