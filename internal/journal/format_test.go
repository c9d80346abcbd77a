package journal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/field"
	"github.com/holdfast/holdfast/replay"
)

func same(a, b Message) bool {
	return a.Label == b.Label && a.Stamp == b.Stamp && bytes.Equal(a.Trace, b.Trace) && bytes.Equal(a.Payload, b.Payload)
}

func encodeMessages(messages []Message) []byte {
	w := BeginSegment(nil, "shape", len(messages))
	for _, m := range messages {
		w.Value = append(w.Value, m.Payload...)
		w.Add(m.Label, m.Trace, m.Stamp)
	}
	return w.End()
}

func TestASegmentComesBackWholeOrNotAtAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		messages := rapid.SliceOfN(rapid.Make[Message](), 1, 20).Draw(t, "messages")
		for i, m := range messages {
			messages[i].Horizon &= core.Never
			if m.Time <= 0 {
				messages[i].Stamp = core.Stamp{}
			}
		}
		value := encodeMessages(messages)
		if got, err := DecodeSegment(value); err != nil || got.Shape != "shape" || !slices.EqualFunc(got.Messages, messages, same) {
			t.Fatalf("got %v, %v", got, err)
		}
		at := rapid.IntRange(0, len(value)-1).Draw(t, "at")
		flipped := slices.Clone(value)
		flipped[at] ^= rapid.ByteMin(1).Draw(t, "bits")
		for _, damaged := range [][]byte{flipped, value[:at]} {
			if _, err := DecodeSegment(damaged); !errors.Is(err, replay.ErrDamaged) {
				t.Fatalf("damage gave error %v", err)
			}
		}
	})
}

func TestANewerFormatIsRefused(t *testing.T) {
	if _, err := Heads.Decode(End([]byte{Version + 1, 0})); !errors.Is(err, replay.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

// The fuzzers give their input a checksum, or the check would stop nearly all of it.

func FuzzDecodeSegment(f *testing.F) {
	value := encodeMessages([]Message{{About{"id", []byte("trace"), core.Stamp{Time: 2, Horizon: 1}}, []byte("payload")}, {}})
	f.Add(byte(1), value[1:len(value)-checksumBytes])
	f.Add(byte(0), []byte{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0x01})
	f.Fuzz(func(t *testing.T, version byte, body []byte) {
		segment, err := DecodeSegment(End(append([]byte{1 + version%Version}, body...)))
		messages := segment.Messages
		if err != nil {
			if !errors.Is(err, replay.ErrDamaged) {
				t.Fatal(err)
			}
			return
		}
		if again, err := DecodeSegment(encodeMessages(messages)); err != nil || !slices.EqualFunc(again.Messages, messages, same) {
			t.Fatalf("%v came back as %v, %v", messages, again, err)
		}
	})
}

func FuzzDecodeRecord(f *testing.F) {
	value := Records.Encode(Record{Label: "id", Payload: []byte("x"), Charged: 1, Failures: []Failure{{Reason: Reason{Cause: "hung"}, Time: time.Unix(1, 2)}}})
	f.Add(value[1 : len(value)-checksumBytes])
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := Records.Decode(End(append([]byte{Version}, body...))); err != nil && !errors.Is(err, replay.ErrDamaged) {
			t.Fatal(err)
		}
	})
}

// cellBody returns the body of the entry that version 1 has for a cell with a long name.
func cellBody(c Cell) (body []byte) {
	for _, due := range c.Due {
		body = binary.AppendUvarint(body, uint64(due))
	}
	return append(field.AppendText(body, c.Key), c.Body...)
}

func FuzzDecodeCell(f *testing.F) {
	decode := func(body []byte) (Cell, error) {
		return DecodeCell(replay.Entry{Key: string(HashedCellKind), Value: End(append(Begin(0), body...))})
	}
	f.Add(cellBody(Cell{Key: strings.Repeat("long", 40), Due: core.Timers{1, 2}, Body: []byte("body")}))
	f.Fuzz(func(t *testing.T, body []byte) {
		c, err := decode(body)
		if err != nil {
			if !errors.Is(err, replay.ErrDamaged) {
				t.Fatal(err)
			}
			return
		}
		again, err := decode(cellBody(c))
		if err != nil || again.Key != c.Key || again.Due != c.Due || !bytes.Equal(again.Body, c.Body) {
			t.Fatalf("%v came back as %v, %v", c, again, err)
		}
	})
}
