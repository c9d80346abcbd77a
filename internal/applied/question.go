package applied

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/google/uuid"
)

// Question is what one task asks of all other partitions of its bolt. It may be put any number of times.
type Question struct {
	// Number tells it from the task's other questions.
	Number   uint64
	Surveys  []Origin
	Inquests []Inquest
}

// Inquest asks which of some messages have been counted in a stream.
type Inquest struct {
	Stream   Stream
	Messages []Message
}

// Answer is what some partitions say to a question.
type Answer struct {
	Number     uint64
	Partitions []int
	// Surveys and Inquests go with those of the question.
	Surveys  []Survey
	Inquests [][]Finding
}

// Survey is the messages of a stream that may have been counted: all below a number, and some more.
type Survey struct {
	Below    uint64
	Messages []byte
}

// Finding is what partitions know of a message. That of several is the highest of theirs.
type Finding uint8

// The findings.
const (
	NotCounted Finding = iota
	// Unknown says that the message may have been forgotten, since it may have settled.
	Unknown
	Counted
)

// Commits reports whether the answer says that a message has been counted.
// That is true only once the store has the partitions' records as they are.
func (a *Answer) Commits() bool {
	for _, findings := range a.Inquests {
		for _, f := range findings {
			if f == Counted {
				return true
			}
		}
	}
	return false
}

// Holding is what a gate needs of the record of a partition.
type Holding interface {
	HasNumber(Stream, Message) bool
	ListMessages(Stream, *roaring64.Bitmap)
	// Trimmed returns a number below which messages may have been dropped from the record.
	Trimmed(source uuid.UUID) uint64
	// MayHaveDropped reports whether a message may have been dropped by a floor that the worker has yet to hear of.
	MayHaveDropped(source uuid.UUID, seq uint64) bool
}

// holdings is one task's records, by the indexes of their partitions.
type holdings struct {
	indexes []int
	records []Holding
}

func (h holdings) survey(s Stream) (below uint64, messages *roaring64.Bitmap) {
	messages = roaring64.New()
	for _, r := range h.records {
		below = max(below, r.Trimmed(s.Source))
		r.ListMessages(s, messages)
	}
	return below, messages
}

func (h holdings) find(s Stream, m Message) (finding Finding) {
	for _, r := range h.records {
		if r.HasNumber(s, m) {
			return Counted
		}
		if r.MayHaveDropped(s.Source, m.Seq) {
			finding = Unknown
		}
	}
	return finding
}

// answer takes floors that are at least as new as those by which the records have been trimmed.
func (h holdings) answer(q *Question, floorOf FloorOf) Answer {
	a := Answer{Number: q.Number, Partitions: h.indexes}
	for _, o := range q.Surveys {
		below, messages := h.survey(o.Stream)
		messages.RunOptimize()
		encoded, _ := messages.ToBytes() // a write to memory does not fail
		a.Surveys = append(a.Surveys, Survey{below, encoded})
	}
	for _, inquest := range q.Inquests {
		floor, _ := floorOf(inquest.Stream.Source)
		findings := make([]Finding, len(inquest.Messages))
		for i, m := range inquest.Messages {
			findings[i] = Counted // a message that has settled has had its chance, and must not get another
			if !floor.Settled(m.Seq) {
				findings[i] = h.find(inquest.Stream, m)
			}
		}
		a.Inquests = append(a.Inquests, findings)
	}
	return a
}

// inquiry is a question with its answers so far.
type inquiry struct {
	Question
	// silent has the partitions that have yet to answer.
	silent map[int]bool
	// below and messages have an entry for each survey, and findings for each inquest.
	below    []uint64
	messages []*roaring64.Bitmap
	findings [][]Finding
}

func newInquiry(q Question, partitions int, own []int) *inquiry {
	in := &inquiry{Question: q, silent: map[int]bool{}, below: make([]uint64, len(q.Surveys))}
	for index := range partitions {
		in.silent[index] = true
	}
	for _, index := range own {
		delete(in.silent, index)
	}
	for range q.Surveys {
		in.messages = append(in.messages, roaring64.New())
	}
	for _, inquest := range q.Inquests {
		in.findings = append(in.findings, make([]Finding, len(inquest.Messages)))
	}
	return in
}

// add takes in an answer, unless it does not fit the question.
func (in *inquiry) add(a *Answer) {
	if a.Number != in.Number || len(a.Surveys) != len(in.Surveys) || len(a.Inquests) != len(in.Inquests) {
		return
	}
	for i, survey := range a.Surveys {
		messages := roaring64.New()
		if messages.UnmarshalBinary(survey.Messages) != nil {
			return
		}
		in.below[i] = max(in.below[i], survey.Below)
		in.messages[i].Or(messages)
	}
	for i, findings := range a.Inquests {
		if len(findings) != len(in.findings[i]) {
			return
		}
		for n, f := range findings {
			in.findings[i][n] = max(in.findings[i][n], f)
		}
	}
	for _, index := range a.Partitions {
		delete(in.silent, index)
	}
}
