package stateful

// maxSpares is how many cells a task keeps for reuse. It is about as many as one commit has.
const maxSpares = 1 << 16

// Spares has one task's cells that are no longer active. The zero value is empty.
type Spares[C any] struct{ cells []*C }

// Put keeps a cell for reuse, if there is room.
func (s *Spares[C]) Put(cell *C) {
	if len(s.cells) < maxSpares {
		s.cells = append(s.cells, cell)
	}
}

// Take returns a cell, or nil if there is none.
func (s *Spares[C]) Take() *C {
	last := len(s.cells) - 1
	if last < 0 {
		return nil
	}
	cell := s.cells[last]
	s.cells[last] = nil
	s.cells = s.cells[:last]
	return cell
}
