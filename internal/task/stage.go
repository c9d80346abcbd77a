package task

import (
	"context"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/tuple"
)

// stage holds back what a guarded handler emits until it has succeeded, so that
// a call that is made again has not sent its values twice.
type stage interface {
	send()
	drop()
}

type typedStage[T any] struct {
	to    core.Emitter[T]
	emits []staged[T]
}

type staged[T any] struct {
	task  int
	value T
}

func (s *typedStage[T]) EmitTo(task int, v T) { s.emits = append(s.emits, staged[T]{task, v}) }

func (s *typedStage[T]) send() {
	for _, e := range s.emits {
		s.to.EmitTo(e.task, e.value)
	}
}

func (s *typedStage[T]) drop() {
	clear(s.emits)
	s.emits = s.emits[:0]
}

// singly makes a handler of single tuples the write of a batch of one, so that
// one guard serves both.
func singly[I any](t *task[I], handle func(context.Context, I) error, stages []stage) func(context.Context, []I, core.Items) error {
	return func(ctx context.Context, values []I, tuples core.Items) error {
		w := tuples.(*items[I])
		t.describe = func() tuple.Info { return w.Info(0) }
		defer func() {
			t.describe = nil
			for _, s := range stages {
				s.drop()
			}
		}()
		if err := handle(ctx, values[0]); err != nil {
			return err
		}
		w.succeeded = true
		adopt(&t.parent, &w.form.kept, 0, w.steps[0])
		defer func() { w.children = t.parent.Children }() // a grouping may panic
		for _, s := range stages {
			s.send()
		}
		return nil
	}
}
