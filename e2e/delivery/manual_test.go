package delivery_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

// By then the bolt has shown itself to be fast, so the call that waits is in the middle of a batch.
func TestAManualHandlerMayWaitForTheEffectOfItsEmitsAndAcks(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		const n, waiter = 3000, 2500
		completed := make(chan struct{})
		source := spout.Slice(e2e.UpTo(n)).OnAck(func(_ context.Context, _ tuple.ID, v int) {
			if v == waiter {
				close(completed)
			}
		})
		var out e2e.Seen[int]
		topology, w := e2e.Start(t, replay.Memory(), source, e2e.Feeding(bolt.Manual(func(_ context.Context, in *bolt.Tuple[int], out *bolt.Collector[int]) error {
			err := errors.Join(out.Emit(in.Value, in), in.Ack())
			if in.Value == waiter {
				<-completed
			}
			return err
		}), &out))
		e2e.Must(t, w.Wait())
		e2e.EqualSlices(t, "output", out.All(), e2e.UpTo(n))
		e2e.Equal(t, "replays", topology.Stats().Replayed, 0)
	})
}

func TestAnEmitMayBeAnchoredToTheTuplesOfSeveralTasks(t *testing.T) {
	const n = 2000
	waiting := make(chan *bolt.Tuple[int], 1)
	waiting <- nil
	var out e2e.Seen[int]
	pair := bolt.Manual(func(_ context.Context, in *bolt.Tuple[int], out *bolt.Collector[int]) error {
		other := <-waiting
		if other == nil {
			waiting <- in
			return nil
		}
		waiting <- nil
		return errors.Join(out.Emit(in.Value, in, other), out.Emit(other.Value, other, in), in.Ack(), other.Ack())
	})
	topology, w := e2e.Start(t, replay.Memory(), spout.Slice(e2e.UpTo(n)), func(in e2e.Ints) {
		e2e.Feeding(pair, &out, holdfast.Tasks(4))(holdfast.ByKey(in, e2e.Self))
	})
	e2e.Must(t, w.Wait())
	e2e.EqualSlices(t, "output", e2e.Sorted(out.All()), e2e.UpTo(n))
	e2e.Equal(t, "replays", topology.Stats().Replayed, 0)
}

func TestEachTupleOfALongBatchKnowsItsMessageAlsoAfterItsAck(t *testing.T) {
	const n = 5000
	var text strings.Builder
	for line := 1; line <= n; line++ {
		fmt.Fprintln(&text, line)
	}
	path := filepath.Join(t.TempDir(), "numbers")
	e2e.Must(t, os.WriteFile(path, []byte(text.String()), 0o600))
	var kept []*bolt.Tuple[string]
	_, w := e2e.Start(t, replay.Memory(), spout.Lines(path), e2e.Into(bolt.Manual(func(_ context.Context, in *bolt.Tuple[string], _ *bolt.Collector[bolt.None]) error {
		kept = append(kept, in)
		return in.Ack()
	})))
	e2e.Must(t, w.Wait())
	e2e.Equal(t, "tuples", len(kept), n)
	for i, in := range kept {
		info := tuple.From(in.Context())
		if want := path + ":" + strconv.Itoa(i+1); info.MessageID != want || info.Attempt != 1 {
			t.Fatalf("line %s has the id %q and attempt %d", in.Value, info.MessageID, info.Attempt)
		}
	}
}
