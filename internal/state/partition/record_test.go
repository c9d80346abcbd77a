package partition

import (
	"testing"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/journal"
)

func TestANewOwnerRefusesMessagesBelowTheLastOwnersFloorUntilItHasHeardOfThat(t *testing.T) {
	source := uuid.UUID{1}
	floorAt := func(layout uint64) map[uuid.UUID]Floor {
		return map[uuid.UUID]Floor{source: {Floor: applied.Floor{Below: 5}, Layout: layout}}
	}
	for name, c := range map[string]struct {
		layout  uint64
		floors  Floors
		refuses bool
	}{
		"no floor has been heard":          {layout: 3, refuses: true},
		"the floor is from before":         {layout: 3, floors: Floors{Of: floorAt(2)}, refuses: true},
		"the floor is from the hand-over":  {layout: 3, floors: Floors{Of: floorAt(3)}},
		"the source partition is gone":     {layout: 3, floors: Floors{Complete: true}},
		"no other member had it just then": {},
	} {
		t.Run(name, func(t *testing.T) {
			p := New(0, 1, nil)
			head := journal.StateHeads.Encode(journal.StateHead{Trimmed: map[uuid.UUID]uint64{source: 10}})
			_, err := p.LoadHead(head)
			must(t, err)
			p.TakeOver(Claim{Epoch: 1, Layout: c.layout})
			p.Record.Trim(&c.floors)
			if got := p.Record.MayHaveDropped(source, 9); got != c.refuses {
				t.Errorf("a message below the floor is refused: %v", got)
			}
			if p.Record.MayHaveDropped(source, 10) {
				t.Error("the message at the floor is refused")
			}
		})
	}
}

func TestATrimDropsWhatHasSettledAndTheHeadSaysHowFar(t *testing.T) {
	known, unknown := uuid.UUID{1}, uuid.UUID{2}
	p := New(0, 1, nil)
	p.TakeOver(Claim{Epoch: 1})
	p.Record.AddValue(&applied.Origin{Stream: applied.Stream{Source: known}}, applied.Message{Seq: 1}, 1)
	p.Record.AddValue(&applied.Origin{Stream: applied.Stream{Source: unknown}}, applied.Message{Seq: 1}, 1)

	floors := &Floors{Of: map[uuid.UUID]Floor{known: {Floor: applied.Floor{Below: 7}}}}
	if !p.Record.Trim(floors) || p.Record.Trim(floors) {
		t.Error("the floors were not new exactly once")
	}
	if p.Record.Tuples() != 1 || p.head.Trimmed[known] != 7 {
		t.Errorf("%d tuples are left, and the head has %v", p.Record.Tuples(), p.head.Trimmed)
	}
	p.Record.Trim(&Floors{Complete: true})
	if p.Record.Tuples() != 0 || len(p.head.Trimmed) != 0 {
		t.Errorf("with no source left, %d tuples are, and the head has %v", p.Record.Tuples(), p.head.Trimmed)
	}
}
