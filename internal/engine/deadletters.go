package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/holdfast/holdfast/internal/inspect"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// namedLetters is how many dead letters an error lists.
const namedLetters = 5

// DeadLetters yields the run's dead letters, whichever worker has them, until yield returns false.
func (r *Run) DeadLetters(ctx context.Context, yield func(replay.DeadLetter) bool) error {
	stored, err := r.store.Partitions(ctx, r.graph.Name)
	units, more := r.unitsAmong(stored), true
	for i := 0; more && err == nil && i < len(units); i++ {
		err = inspect.Letters(ctx, r.reader(units[i]), func(letter replay.DeadLetter) bool {
			more = yield(letter)
			return more
		})
	}
	return err
}

// Resolve redrives or discards dead letters, and returns how many were still dead.
func (r *Run) Resolve(ctx context.Context, letters []replay.DeadLetter, redrive bool) (n int, err error) {
	q := question{Redrive: redrive}
	for _, letter := range letters {
		if redrive && slices.Contains(r.applied.Load().Sealed, componentOf(letter.Source)) {
			return 0, fmt.Errorf("the state below %s has begun to give its final results, so it is too late to redrive a message there", letter.Source)
		}
		q.Letters = append(q.Letters, letterID{letter.ID.Partition(), letter.ID.Seq})
	}
	if n, err = r.resolveHere(ctx, q); err != nil || n == len(letters) || r.worker.Alive.Err() != nil {
		return n, err
	}
	answers, missing := r.ask(ctx, resolvePatience, q)
	for _, a := range answers {
		if n += a.Resolved; a.Error != "" {
			err = errors.Join(err, errors.New(a.Error))
		}
	}
	if missing > 0 && n < len(letters) {
		err = errors.Join(err, fmt.Errorf("%d workers did not answer, and may or may not have done their part", missing))
	}
	return n, err
}

func (r *Run) resolveHere(ctx context.Context, q question) (n int, err error) {
	letters := make([]replay.DeadLetter, len(q.Letters))
	for i, id := range q.Letters {
		letters[i].ID = tuple.NewID(id.Source)
		letters[i].ID.Seq = id.Seq
	}
	for _, s := range r.sources {
		done, err := s.Resolve(ctx, letters, q.Redrive)
		if n += done; err != nil {
			return n, err
		}
	}
	return n, nil
}

func (r *Run) deadLettersError(ctx context.Context) error {
	var named []string
	dead := 0
	err := r.DeadLetters(ctx, func(letter replay.DeadLetter) bool {
		if dead++; len(named) < namedLetters {
			last, _, _ := strings.Cut(letter.Failures[len(letter.Failures)-1].Error(), "\n")
			last = strings.Join(strings.FieldsFunc(last, unicode.IsControl), " ") // it may quote a payload, and goes to a terminal
			named = append(named, fmt.Sprintf("\n  message %q of %s: %s", letter.ID, letter.Source, last))
		}
		return true
	})
	if err != nil {
		return errors.Join(ErrDeadLetters, err)
	}
	slices.Sort(named)
	if more := dead - len(named); more > 0 {
		named = append(named, fmt.Sprintf("\n  and %d more, which `holdfast dead list --store ADDRESS` shows", more))
	}
	return fmt.Errorf("%w (%d, with %d tolerated); running again retries them, unless it follows a crash:%s",
		ErrDeadLetters, dead, r.config.DeadLetters, strings.Join(named, ""))
}

func (r *Run) deadHere() (n int) {
	for _, s := range r.sources {
		n += s.Dead()
	}
	return n
}
