// Package spare keeps objects for reuse, for one goroutine. Unlike a sync.Pool, it keeps them through
// garbage collections, and has them in the processor's cache by the time that they are taken.
package spare

// readAhead is how many objects are brought into the cache together.
const readAhead = 32

// Stack has objects that are not in use. The zero Stack keeps none.
type Stack[T any] struct {
	// Limit is how many it keeps.
	Limit int

	objects []*T
	// cold is how many of the lowest objects have not been read ahead.
	cold int
	// seen takes what is read ahead, or the compiler would leave the reads out.
	seen T
}

// Put keeps an object, if there is room.
func (s *Stack[T]) Put(object *T) {
	if len(s.objects) < s.Limit {
		s.objects = append(s.objects, object)
		s.cold = max(s.cold, len(s.objects)-readAhead)
	}
}

// Take returns the object that was put last, or nil if there is none.
func (s *Stack[T]) Take() *T {
	last := len(s.objects) - 1
	if last < 0 {
		return nil
	}
	if last < s.cold {
		s.cold = max(len(s.objects)-readAhead, 0)
		for _, next := range s.objects[s.cold:] {
			s.seen = *next
		}
	}
	object := s.objects[last]
	s.objects[last] = nil
	s.objects = s.objects[:last]
	return object
}
