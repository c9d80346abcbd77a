package pending

import (
	"testing"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/probation"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

func newSet() *Set {
	return New(Options{Names: new(Names), Policy: replay.Policy{Attempts: 10}}, journal.Cursor{}, new(probation.Case), noon)
}

// admitAt admits a first, ready segment of messages with some offsets.
func admitAt(s *Set, offsets ...uint64) (_ *Segment, added int) {
	var gathered Messages
	for _, offset := range offsets {
		gathered.AddPayload(nil)
		gathered.AddOffset(offset)
		gathered.Commit(0)
	}
	segment := s.Take(&gathered, 0)
	added = s.Admit(segment, 0)
	s.Queue.MakeReady(segment)
	return segment, added
}

func TestTheCursorReachesAnAdvanceOnceAllBeforeItHasSettled(t *testing.T) {
	s := newSet()
	segment, _ := admitAt(s, 5)
	s.Advance(core.Position{Offset: 9, Detail: "b"}, 0)
	if cursor := s.Cursor(); cursor != (journal.Cursor{}) {
		t.Errorf("the cursor has passed a pending message: %+v", cursor)
	}
	s.Settle(segment.All())
	if cursor := s.Cursor(); cursor != (journal.Cursor{Seq: 1, Position: 9, Detail: "b"}) {
		t.Errorf("the cursor is %+v", cursor)
	}
}

func TestMessagesOfAChangedInputAreNotTakenForRecoveredOnes(t *testing.T) {
	s := newSet()
	s.RecoverLetter(1, journal.Record{Position: 20})
	segment, added := admitAt(s, 10, 21, 30)
	if segment.Seq(0) != 2 || added != 3 {
		t.Errorf("%d messages were added from %d on, want 3 from 2", added, segment.Seq(0))
	}
}

func TestSuspectsRunFirstAndAKillerDiesAtItsThirdCrash(t *testing.T) {
	s := newSet()
	segment, _ := admitAt(s, 1, 2)
	var round Round
	s.Queue.PickNew(&round, 2, noon)
	s.Fail(s.MoveOut(segment, 0, noon), &tuple.Failure{Cause: tuple.Failed, Time: noon}, Circumstances{})
	killer := s.MoveOut(segment, 1, noon)
	for crashes := 1; crashes <= probation.MaxCrashes; crashes++ {
		failure := tuple.Failure{Cause: tuple.Crashed, Time: noon}
		s.Fail(killer, &failure, Circumstances{Suspect: true})
		s.Queue.EndRound(&round)
		s.Queue.PickDue(&round, 1, noon)
		last := crashes == probation.MaxCrashes
		if failure.Final != last || s.HasOpenSuspects() == last || (round.Spans[0].Segment == killer) == last {
			t.Errorf("after crash %d, final is %v, and message %d is picked", crashes, failure.Final, round.Spans[0].First())
		}
	}
}

func TestAnAccusedMessageStaysASuspectWhenItsAttemptFails(t *testing.T) {
	s := newSet()
	segment, _ := admitAt(s, 1)
	s.Queue.PickNew(new(Round), 1, noon)
	own := s.MoveOut(segment, 0, noon)
	s.Accuse(map[uint64]bool{0: true})
	s.Fail(own, &tuple.Failure{Cause: tuple.Failed, Time: noon}, Circumstances{})
	if _, waits := s.Queue.FirstSuspect(); !waits {
		t.Error("the message is an ordinary retry")
	}
}

// A guard charges a message that has failed in its bolt before, even during an outage.
func TestAnAttemptThatWasLostHasFailedInNoBolt(t *testing.T) {
	for cause, want := range map[tuple.Cause]string{tuple.Failed: "sink", tuple.Lost: ""} {
		s := newSet()
		segment, _ := admitAt(s, 5)
		own := s.MoveOut(segment, 0, noon)
		s.Fail(own, &tuple.Failure{Cause: cause, Component: "sink", Time: noon}, Circumstances{})
		if got := own.FailedIn(); got != want {
			t.Errorf("after the cause %s, the message has failed in %q", cause, got)
		}
	}
}
