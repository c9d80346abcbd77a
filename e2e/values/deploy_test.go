package values

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

// passOn runs a topology whose two sinks get the values of an inbox: one as messages, and one as the results of a state.
func passOn[T any](t *testing.T, store replay.Store, sink func(context.Context, T) error, values ...T) error {
	t.Helper()
	topology, inbox := holdfast.New("test"), new(spout.Inbox[T])
	in := holdfast.Spout(topology, "in", inbox.Source())
	echo := bolt.Keyed(func(T) int { return 0 }, func(_ context.Context, v T, _ *bolt.State[int, int], out *bolt.Out[T]) error {
		out.Emit(v)
		return nil
	}, nil)
	holdfast.Bolt(in, "messages", bolt.Sink(sink))
	holdfast.Bolt(holdfast.Bolt(in, "echo", echo), "results", bolt.Sink(sink))
	worker := holdfasttest.Start(t, topology, store)
	for _, v := range values {
		_, err := inbox.Submit(t.Context(), "", v)
		e2e.Must(t, err)
	}
	time.Sleep(time.Second)
	return worker.Stop()
}

// comesBackAs leaves a value pending as a message and as a result, and has a later version of its type take it over.
func comesBackAs[Before, After any](t *testing.T, v Before, isSame func(After) bool) {
	synctest.Test(t, func(t *testing.T) {
		store := replay.Memory()
		hold := func(ctx context.Context, _ Before) error {
			<-ctx.Done()
			return ctx.Err()
		}
		if err := passOn(t, store, hold, v); !errors.Is(err, holdfast.ErrDrainTimeout) {
			t.Fatalf("the first run ended with %v", err)
		}
		var got e2e.Seen[After]
		e2e.Must(t, passOn(t, store, func(_ context.Context, v After) error {
			got.Add(v)
			return nil
		}))
		if all := got.All(); len(all) != 2 || !isSame(all[0]) || !isSame(all[1]) {
			t.Errorf("%+v came back as %+v", v, all)
		}
	})
}

func TestPendingValuesOutliveADeployThatAddsAndReordersFields(t *testing.T) {
	type plain struct {
		Debit, Credit int32
		At            time.Time
	}
	type laterPlain struct {
		At            time.Time
		Note          string
		Credit, Debit int64
	}
	at := time.Unix(1e9, 5).UTC()
	first, later := plain{Debit: 1, Credit: 2, At: at}, laterPlain{Debit: 1, Credit: 2, At: at}
	comesBackAs(t, first, func(v laterPlain) bool { return v == later })
	comesBackAs(t, []plain{first, {}}, func(v []laterPlain) bool { return slices.Equal(v, []laterPlain{later, {}}) })
}
