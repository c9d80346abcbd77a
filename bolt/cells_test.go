package bolt

import (
	"bytes"
	"context"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
)

func logicOf[I, O any](f *testing.F, b Bolt[I, O]) core.Logic {
	f.Helper()
	spec := *untyped(b).State
	logic, err := spec.Open(spec, core.Circumstances{}, core.Outputs{Main: flow.NewRelay[O](func(int, any) {})})
	if err != nil {
		f.Fatal(err)
	}
	return logic
}

func FuzzDecodeCells(f *testing.F) {
	keyed := Keyed(itself[string], func(_ context.Context, v string, s *State[string, []string], _ *Out[None]) error {
		s.Value = append(s.Value, v)
		s.SetTimer(v, time.Unix(1, 0))
		return nil
	}, &KeyOptions[string, []string, None]{OnTimer: func(context.Context, string, *State[string, []string], *Out[None]) error { return nil }})
	logics := []core.Logic{logicOf(f, keyed), logicOf(f, Window(Sessions(time.Second), Count[string]()))}
	call := &core.Call{Context: f.Context(), Now: core.Now()}
	for _, logic := range logics {
		cell, _ := logic.Open(call, "key", core.Stored{})
		logic.Locate(call, new("key"))
		if err := logic.Apply(call, new("key"), []core.Cell{cell}); err != nil {
			f.Fatal(err)
		}
		stored, _ := cell.Append(nil)
		f.Add(stored)
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		for _, logic := range logics {
			cell, err := logic.Open(call, "key", core.Stored{Body: stored})
			if err != nil {
				continue
			}
			once, _ := cell.Append(nil)
			cell, err = logic.Open(call, "key", core.Stored{Body: once})
			if err != nil {
				t.Fatal(err)
			}
			if twice, _ := cell.Append(nil); !bytes.Equal(once, twice) {
				t.Fatalf("%x came back as %x", once, twice)
			}
		}
	})
}
