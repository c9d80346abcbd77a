package engine

import (
	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/state"
)

// replayNote passes between the tasks of a stateful bolt, which ask each other about replays. It has one of its last two parts.
type replayNote struct {
	From     group.ID
	State    string
	Question *state.Question
	Answer   *state.Answer
}

// replayNotes carries those between workers. It never waits, and the task that has asked repeats what is lost.
type replayNotes struct {
	self       group.ID
	peers      *peers
	components *components
}

// askOthers returns the way in which a state's tasks reach the other workers.
func (r *replayNotes) askOthers(name string) func(*state.Question) {
	return func(q *state.Question) {
		r.peers.Tell(question{Replays: &replayNote{From: r.self, State: name, Question: q}})
	}
}

func (r *replayNotes) hear(note *replayNote) {
	b := r.components.stateOf(note.State)
	switch {
	case b == nil:
	case note.Answer != nil:
		b.Learn(note.Answer)
	case note.Question != nil:
		b.Hear(note.Question, func(a *state.Answer) {
			r.peers.TellOne(note.From, question{Replays: &replayNote{From: r.self, State: note.State, Answer: a}})
		})
	}
}
