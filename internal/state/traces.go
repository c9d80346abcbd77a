package state

import "github.com/holdfast/holdfast/internal/batch"

// A result links to the latest maxLinks traced tuples that went into its cell, and
// only the first maxTracedEmits of a call are traced.
const (
	maxLinks       = 16
	maxTracedEmits = 16
	maxTracedCells = 4096
)

// noteTraced remembers a traced tuple until its cell next emits.
func (s *Share) noteTraced(e *entry, trace *batch.Trace) {
	inputs := s.traces[e]
	if inputs != nil || len(s.traces) < maxTracedCells {
		s.traces[e] = append(inputs[max(len(inputs)+1-maxLinks, 0):], *trace)
	}
}

// traceEmit returns the stored trace of the value that is being emitted, if it has one.
func (s *Share) traceEmit() []byte {
	if len(s.unconfirmed) == 0 {
		s.result = nil
		if len(s.traces) > 0 && s.traces[s.current] != nil {
			s.result = s.bolt.worker.Tracer.Result(s.traces[s.current], s.bolt.name).Append(nil)
			delete(s.traces, s.current)
		}
	}
	if len(s.unconfirmed) >= maxTracedEmits {
		return nil
	}
	return s.result
}
