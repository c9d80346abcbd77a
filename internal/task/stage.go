package task

import (
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/flow"
)

// stage keeps back what a guarded handler emits to one output until it has succeeded,
// so that a call that is made again has not sent its values twice.
type stage struct {
	to     *flow.Outlets
	values batch.Values
	// tasks has the task that each emit named.
	tasks []int
}

func (s *stage) emit(task int, v any) {
	s.values.Add(v)
	s.tasks = append(s.tasks, task)
}

func (s *stage) send() {
	for i, task := range s.tasks {
		s.to.Emit(task, s.values.At(i))
	}
}

func (s *stage) drop() {
	if len(s.tasks) > 0 {
		s.values.Truncate(0)
		s.tasks = s.tasks[:0]
	}
}
