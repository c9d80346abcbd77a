// Package spare keeps objects for reuse, for one goroutine. Unlike a sync.Pool, it keeps them through
// garbage collections, and has them in the processor's cache by the time that they are taken.
package spare

import "github.com/holdfast/holdfast/internal/prefetch"

// readAhead is how many takes ahead an object is prefetched.
const readAhead = 8

// Stack has objects that are not in use. The zero Stack keeps none.
type Stack[T any] struct {
	// Limit is how many it keeps.
	Limit int

	objects []*T
}

// Put keeps an object, if there is room.
func (s *Stack[T]) Put(object *T) {
	if len(s.objects) < s.Limit {
		s.objects = append(s.objects, object)
	}
}

// Take returns the object that was put last, or nil if there is none.
func (s *Stack[T]) Take() *T {
	last := len(s.objects) - 1
	if last < 0 {
		return nil
	}
	if last >= readAhead {
		prefetch.All(s.objects[last-readAhead])
	}
	object := s.objects[last]
	s.objects[last] = nil
	s.objects = s.objects[:last]
	return object
}
