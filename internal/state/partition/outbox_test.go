package partition

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/pending"
	"github.com/holdfast/holdfast/replay"
)

// words is a column of strings, with the methods that an outbox calls.
type words struct {
	pending.Column
	items []string
}

var wordCodec, _ = codec.New[string]()

func (w *words) Add(v any)                        { w.items = append(w.items, *v.(*string)) }
func (w *words) At(i int) any                     { return &w.items[i] }
func (w *words) Truncate(n int)                   { w.items = w.items[:n] }
func (w *words) Bytes() int                       { return 0 }
func (w *words) Only(i int) (pending.Column, int) { return nil, len(w.items[i]) }
func (w *words) Codec() *codec.Codec              { return &wordCodec }

// staged is what a message of an outbox must keep.
type staged struct {
	label, value string
	stamp        core.Stamp
}

// stageRandomly stages values and payloads, takes some back, and returns the rest.
func stageRandomly(t *rapid.T, o *Outbox) (kept []staged) {
	values := rapid.SampledFrom([]string{"", "a", string(make([]byte, segmentBytes/2))})
	stamps := rapid.SampledFrom([]core.Stamp{{}, {Time: 5}, {Time: 7, Horizon: 3}})
	for range rapid.IntRange(0, 12).Draw(t, "steps") {
		m := staged{value: values.Draw(t, "value"), stamp: stamps.Draw(t, "stamp")}
		switch step := rapid.IntRange(0, 3).Draw(t, "step"); {
		case step == 0 && len(kept) > 0:
			o.Unstage()
			kept = kept[:len(kept)-1]
			continue
		case step == 1:
			m.label = rapid.StringN(0, 1, -1).Draw(t, "label")
			o.Stage(journal.Message{About: journal.About{Label: m.label, Stamp: m.stamp}, Payload: []byte(m.value)})
		default:
			o.StageValue(&m.value, len(m.value), m.stamp, nil)
		}
		kept = append(kept, m)
	}
	return kept
}

func TestWhatIsStoredAndWhatIsPassedOnAreWhatWasStagedAndNotTakenBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := Outbox{Blank: func() *pending.Messages { return &pending.Messages{Values: new(words)} }}
		want := stageRandomly(t, &o)
		var got []staged
		for _, s := range o.collect(new(replay.Write), map[string]uint64{}) {
			stored, err := journal.DecodeSegment(s.Value)
			gathered := s.TakeGathered()
			if err != nil || s.First != uint64(len(got)+1) || len(stored.Messages) == 0 {
				t.Fatalf("a segment of %d begins at %d, after %d messages: %v", len(stored.Messages), s.First, len(got), err)
			}
			recovered := pending.FromStore(stored)
			if !bytes.Equal(gathered.Encode(nil), recovered.Encode(nil)) || gathered.Bytes() != recovered.Bytes() {
				t.Fatalf("the segment at %d is not passed on as it is stored", s.First)
			}
			for _, m := range stored.Messages {
				got = append(got, staged{m.Label, string(m.Payload), m.Stamp})
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%d messages were stored, which are not the %d that were kept", len(got), len(want))
		}
	})
}
