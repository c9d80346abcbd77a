package state

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/backoff"
)

// A question is put again after these pauses, since a partition may have been on the move, or a note lost.
const (
	firstQuestionPause = 50 * time.Millisecond
	lastQuestionPause  = time.Second
)

// answerWait is how long a tuple that has been put off is kept from its task while a question is open.
const answerWait = 100 * time.Millisecond

// Question is what a task asks of the other partitions of its bolt before it applies what may be a replay.
type Question struct {
	Task int
	applied.Question
}

// Answer is what some partitions say to the task that has asked.
type Answer struct {
	Task int
	applied.Answer
}

// Hear puts another worker's question to the partitions here. Each task that has any
// calls reply at most once, which must not wait. Any goroutine may call Hear.
func (b *Bolt) Hear(q *Question, reply func(*Answer)) { b.askHere(q, nil, reply) }

// Learn passes on the answer to a question of this worker. Any goroutine may call it.
func (b *Bolt) Learn(a *Answer) {
	if a.Task < 0 || a.Task >= len(b.shares) {
		return
	}
	s := b.shares[a.Task]
	s.order(func() { s.talks.gate.Learn(&a.Answer) })
}

// AwaitAnswer returns at once if no task has a question. Otherwise it waits a while for
// one to be answered, so that tuples do not go round in vain. It is for one goroutine.
func (b *Bolt) AwaitAnswer(ctx context.Context) {
	if b.signals.asking.Load() == 0 {
		return
	}
	select {
	case <-b.signals.answered:
	case <-time.After(answerWait):
	case <-ctx.Done():
	}
}

// ask puts the question of a task to all partitions but its own.
func (b *Bolt) ask(q *Question) {
	allHere := b.askHere(q, b.shares[q.Task], b.Learn)
	if !allHere {
		b.env.askOthers(q)
	}
}

// askHere reports whether this worker has all partitions.
func (b *Bolt) askHere(q *Question, asker *Share, reply func(*Answer)) (all bool) {
	all = true
	asked := map[*Share]bool{asker: true}
	for index := range b.env.settings.Partitions {
		s, held := b.shareOf(index), b.Holds(index)
		all = all && held
		if held && !asked[s] {
			asked[s] = true
			s.order(func() { s.talks.hear(q, reply) })
		}
	}
	return all
}

// talks carries the questions of one task's gate to the other tasks of the bolt, and answers theirs.
type talks struct {
	share *Share
	gate  *applied.Gate
	// post sends a question on its way.
	post func(applied.Question)

	// posted is the number of the open question, or zero. That is due again at a time.
	posted uint64
	due    time.Time
	pause  backoff.Doubling

	// waiting has what needs a commit first, such as answers, and covered that for which the next to end will do.
	waiting, covered []func()
}

// holdingsChanged starts anew, since the gate and the answers speak for the partitions that the task had.
func (t *talks) holdingsChanged() {
	var indexes []int
	var records []applied.Holding
	for _, p := range t.share.held.list {
		indexes = append(indexes, p.Index)
		records = append(records, &p.Record)
	}
	t.gate.Hold(indexes, records, !t.shared())
	t.waiting = nil
	t.covered = nil
}

// ask puts the gate's question if that is new or due again. It returns when it must be called again, if ever.
func (t *talks) ask() time.Time {
	q := t.gate.Question()
	if t.posted != 0 && (q == nil || q.Number != t.posted) {
		t.posted = 0
		t.share.signals.asking.Add(-1)
		t.share.signals.answered.Raise()
	}
	if q == nil {
		return time.Time{}
	}
	now := time.Now()
	if t.posted == 0 {
		t.posted = q.Number
		t.pause = backoff.Doubling{First: firstQuestionPause, Max: lastQuestionPause}
		t.share.signals.asking.Add(1)
	} else if now.Before(t.due) {
		return t.due
	}
	t.post(*q)
	if !t.gate.Confirmed() {
		t.waiting = append(t.waiting, t.gate.Confirm)
		t.share.Hurry()
		t.share.Wake.Raise()
	}
	t.due = now.Add(t.pause.Next())
	return t.due
}

// awaitSurveys does all that the task does between batches, until the gate has its surveys or the run has ended.
func (t *talks) awaitSurveys() {
	s := t.share
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		next := s.Rest()
		if !t.gate.Surveying() {
			return
		}
		timer.Reset(time.Until(next)) // there is a question, and so a time
		select {
		case <-s.Wake:
		case <-timer.C:
		case <-s.health.env.worker.Alive.Done():
			return
		}
	}
}

// hear answers a question. If the partitions may have another owner by now, only a write can tell.
func (t *talks) hear(q *Question, reply func(*Answer)) {
	a := &Answer{q.Task, t.gate.Hear(&q.Question, t.share.signals.floors.Load().Get)}
	if !a.Commits() && !t.shared() {
		reply(a)
		return
	}
	t.waiting = append(t.waiting, func() { reply(a) })
	if len(q.Surveys) > 0 {
		t.share.Hurry() // the task that has asked takes no tuples meanwhile
	}
}

func (t *talks) shared() bool { return t.share.health.env.config.Fenced != nil }

// beforeCommit is called when no commit is under way.
func (t *talks) beforeCommit() {
	if len(t.waiting) == 0 {
		return
	}
	t.covered = append(t.covered, t.waiting...)
	t.waiting = nil
	if t.shared() {
		for _, p := range t.share.held.list {
			p.Probe()
		}
	}
}

// afterCommit sends the answers that a commit has covered. If it has failed, their questions will come again.
func (t *talks) afterCommit(succeeded bool) {
	for i := 0; succeeded && i < len(t.covered); i++ {
		t.covered[i]()
	}
	t.covered = nil
}
