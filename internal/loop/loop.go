// Package loop is what a task shares with the loop that calls a handler for each tuple.
//
// The loop is generic, so that no call stands between it and the user's function, and it is compiled in
// the user's package. It does only what goes well. All else it leaves to the task, which is compiled once.
// Its steps are short enough to be inlined.
package loop

import (
	"context"
	"sync/atomic"

	"github.com/holdfast/holdfast/acker"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/tuple"
)

// Func calls a handler with tuple [State.Index], and with as many of the next as it may. The task
// begins the first tuple, and settles the last, whose error Func returns. A Func has this form:
//
//	for {
//		err := handle(s.Context, values[s.Index])
//		if err != nil || !s.More() {
//			return err
//		}
//		s.Ack()
//		s.Next()
//	}
//
// A loop that seldom emits, or never, has a form with less to do for each tuple:
//
//	s.BeginBulk()
//	defer s.EndBulk()
//	for {
//		err := handle(s.Context, values[s.Index]) // an emit goes between s.BeginEmit and s.EndEmit
//		if err != nil || !s.More() {
//			return err
//		}
//		s.Index++
//	}
type Func func(s *State) error

// State belongs to a task's goroutine, but for what the watchdog uses: it reads Index and sets Interrupted.
type State struct {
	// Index is that of the running tuple in Batch, and Last that of the last one that the loop may take.
	// Unless the two are equal at the start, none of the tuples has a lineage.
	Index, Last int
	Batch       *batch.Batch
	Context     context.Context
	// Parent is the tuple to which emits are anchored.
	Parent batch.Parent
	// Acks has the acks that the task has gathered.
	Acks []tuple.Anchor

	// Interrupted tells the task to stop after the running call.
	Interrupted atomic.Bool
	Trees       *acker.Pool
	// KnownFailures is the acker's count of failures when the tuples in hand were looked up.
	KnownFailures uint64

	// While bulk is set, the acks of the tuples from ungathered up to Index are their anchors in the batch.
	bulk       bool
	ungathered int
}

// Stale reports whether a tree has failed since the tuples in hand were looked up.
func (s *State) Stale() bool { return s.Trees.Failures() != s.KnownFailures }

// More reports whether the loop may go on to the next tuple.
func (s *State) More() bool { return s.Index < s.Last && !s.Interrupted.Load() && !s.Stale() }

// Ack gathers the ack of the running tuple, which has one tree.
func (s *State) Ack() { s.Fold(s.Parent.Root, s.Batch.Anchors[s.Index].Edge^s.Parent.Children) }

// Next begins the next tuple.
func (s *State) Next() {
	s.Index++
	s.Parent.Reset(s.Batch.Anchors[s.Index])
}

// Fold gathers an ack. It merges consecutive acks of a tree, as those of a line's words are.
func (s *State) Fold(root tuple.Root, edges uint64) {
	if last := len(s.Acks) - 1; last >= 0 && s.Acks[last].Root == root {
		s.Acks[last].Edge ^= edges
	} else {
		s.Acks = append(s.Acks, tuple.Anchor{Root: root, Edge: edges})
	}
}

// BeginBulk makes each tuple count as acked once Index has passed it.
func (s *State) BeginBulk() {
	s.bulk = true
	s.ungathered = s.Index
}

// EndBulk gathers the acks of the tuples before the running one.
func (s *State) EndBulk() {
	s.Gather()
	s.bulk = false
}

// Gather brings Acks up to date.
func (s *State) Gather() {
	if s.bulk && s.ungathered < s.Index {
		s.Acks = append(s.Acks, s.Batch.Anchors[s.ungathered:s.Index]...)
		s.ungathered = s.Index
	}
}

// BeginEmit makes the running tuple the parent, unless the task has done so because the tuple has a lineage.
func (s *State) BeginEmit() {
	if a := s.Batch.Anchors[s.Index]; a.Root != 0 {
		s.Parent.Reset(a)
	}
}

// EndEmit adds the edges of the running tuple's children to its anchor, which is then its ack.
// A tuple can make only one such emit, since its own edge is gone.
func (s *State) EndEmit() {
	if a := &s.Batch.Anchors[s.Index]; a.Root != 0 && s.Parent.Children != 0 {
		a.Edge ^= s.Parent.Children
		s.Parent.Children = 0
	}
}
