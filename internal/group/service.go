package group

import (
	"context"
	"sync"
)

// noAnswer is the number of a question that needs none.
const noAnswer = 0

// Service lets a worker put a question to all the others. It is safe for concurrent use.
type Service[Q, A any] struct{ service *service }

// NewService returns a service that answers each question on a goroutine of its own. Its answers have the topic after its own.
func NewService[Q, A any](g *Group, topic Topic, serve func(Q) A) *Service[Q, A] {
	s := &service{
		questions:   newMailbox[Q](g.notes, topic),
		answers:     newMailbox[A](g.notes, topic+1),
		newQuestion: func() any { return new(Q) },
		newAnswer:   func() any { return new(A) },
		serve: func(question any) any {
			answer := serve(*question.(*Q))
			return &answer
		},
		open: map[uint64]*inquiry{},
	}
	g.notes.listen(topic, listener{hear: s.hearQuestion})
	g.notes.listen(topic+1, listener{hear: s.hearAnswer})
	return &Service[Q, A]{s}
}

// Tell puts a question that needs no answer.
func (s *Service[Q, A]) Tell(question Q) {
	questions := s.service.questions
	questions.post(noAnswer, &question, questions.notes.others()...)
}

// TellOne is [Service.Tell] for one worker.
func (s *Service[Q, A]) TellOne(to ID, question Q) { s.service.questions.post(noAnswer, &question, to) }

// Ask returns the answers that come before ctx ends, and how many have not.
func (s *Service[Q, A]) Ask(ctx context.Context, question Q) (answers map[ID]A, missing int) {
	asked := s.service.ask(ctx, &question)
	answers = map[ID]A{}
	for id, answer := range asked.answers {
		answers[id] = *answer.(*A)
	}
	return answers, asked.expected - len(answers)
}

// service is a [Service] whose questions and answers are pointers.
type service struct {
	questions, answers     mailbox
	newQuestion, newAnswer func() any
	serve                  func(question any) (answer any)

	mu         sync.Mutex
	lastNumber uint64
	open       map[uint64]*inquiry
}

// inquiry is one question, and the answers so far.
type inquiry struct {
	expected int
	answers  map[ID]any
	complete chan struct{}
}

func (s *service) ask(ctx context.Context, question any) *inquiry {
	others := s.questions.notes.others()
	asked := &inquiry{expected: len(others), answers: map[ID]any{}, complete: make(chan struct{})}
	if len(others) == 0 {
		return asked
	}
	s.mu.Lock()
	s.lastNumber++
	number := s.lastNumber
	s.open[number] = asked
	s.mu.Unlock()

	s.questions.post(number, question, others...)
	select {
	case <-asked.complete:
	case <-ctx.Done():
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, number)
	return asked
}

func (s *service) hearQuestion(from ID, number uint64, body []byte) {
	question := s.newQuestion()
	if s.questions.codec.Decode(body, question) != nil {
		return
	}
	go func() {
		answer := s.serve(question)
		if number != noAnswer {
			s.answers.post(number, answer, from)
		}
	}()
}

func (s *service) hearAnswer(from ID, number uint64, body []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	asked := s.open[number]
	if asked == nil || asked.answers[from] != nil {
		return
	}
	answer := s.newAnswer()
	if s.answers.codec.Decode(body, answer) != nil {
		return
	}
	asked.answers[from] = answer
	if len(asked.answers) == asked.expected {
		close(asked.complete)
	}
}
