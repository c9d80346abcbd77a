package crashes

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/internal/proctest"
	"github.com/holdfast/holdfast/ops"
	"github.com/holdfast/holdfast/spout"
)

// The tests start their own binary again as a worker, with one of these topologies.
var programs = map[string]func(*holdfast.Topology){
	"inbox":             submitting,
	"state-below-state": stateBelowState,
	"on-end":            summingInMemory,
	"outage":            besideAnOutage,
	"refused-too":       refusedToo,
	"teams":             countingTeams,
}

const (
	killer       = 1234
	killerStatus = 42
	perSpout     = 2000
)

var (
	killIn  string
	submits int
)

func TestMain(m *testing.M) {
	proctest.Main(m, func() {
		flag.StringVar(&killIn, "kill-in", "", "the bolt in which one message ends the process")
		flag.IntVar(&submits, "submits", 0, "how many values this worker submits")
		ops.Main("test", func(t *holdfast.Topology, args []string) error {
			programs[args[0]](t)
			return nil
		})
	})
}

// mayKill adds a bolt that passes values on. If it is the chosen one, the killer ends the process in it.
func mayKill(in ints, name string) ints {
	return holdfast.Bolt(in, name, bolt.Map(func(_ context.Context, v int) (int, error) {
		if name == killIn && v == killer {
			time.Sleep(60 * time.Millisecond) // the bolts beside it are done by then
			os.Exit(killerStatus)
		}
		return v, nil
	}))
}

func printCounts(in ints, key func(int) int) {
	counts := holdfast.Bolt(in, "count", bolt.CountBy(key))
	holdfast.Bolt(counts, "print", bolt.Sink(func(_ context.Context, r tally) error {
		_, err := fmt.Printf("count %d %d\n", r.Key, r.Value)
		return err
	}))
}

// submitting counts what its own goroutine submits, which says how far it has come.
func submitting(t *holdfast.Topology) {
	inbox := new(spout.Inbox[int])
	printCounts(holdfast.Spout(t, "in", inbox.Source()), keyOf)
	go func() {
		for v := range submits {
			if _, err := inbox.Submit(context.Background(), "", v); err != nil {
				return
			}
			fmt.Println("accepted", v+1)
			time.Sleep(time.Millisecond)
		}
	}()
}

func stateBelowState(t *holdfast.Topology) {
	journalled := spout.Func(func(ctx context.Context, _ *spout.Out[int]) error {
		<-ctx.Done()
		return nil
	})
	in := holdfast.Merge(
		holdfast.Spout(t, "low", numbers(0, perSpout)),
		holdfast.Spout(t, "high", numbers(perSpout, 2*perSpout)),
		holdfast.Spout(t, "idle", journalled),
	)
	echo := bolt.Keyed(keyOf, func(_ context.Context, v int, seen *bolt.State[int, int], out *bolt.Out[int]) error {
		seen.Value++
		out.Emit(v)
		return nil
	}, nil)
	echoes := holdfast.Bolt(mayKill(holdfast.ByKey(in, keyOf), "above"), "echo", echo)
	printCounts(mayKill(echoes, "between"), func(int) int { return 0 })
}

func summingInMemory(t *holdfast.Topology) {
	in := mayKill(holdfast.Spout(t, "in", spout.Slice(upTo(perSpout))), "above")
	holdfast.Bolt(in, "sum", bolt.PerTask(func(_ context.Context, task *bolt.Task[bolt.None]) (bolt.Bolt[int, bolt.None], error) {
		sum := 0
		task.OnEnd(func(context.Context, *bolt.Out[bolt.None]) error {
			_, err := fmt.Println("sum", sum)
			return err
		})
		return bolt.Sink(func(_ context.Context, v int) error {
			sum += v
			return nil
		}), nil
	}), holdfast.Tasks(1))
}

// besideAnOutage has a guarded sink that is down for good, beside the bolt that kills and below it.
func besideAnOutage(t *holdfast.Topology) {
	in := holdfast.Spout(t, "in", numbers(0, perSpout))
	down := bolt.Guarded(bolt.Sink(func(context.Context, int) error { return errors.New("the database is down") }))
	holdfast.Bolt(holdfast.Merge(in, mayKill(holdfast.ByKey(in, keyOf), "above")), "write", down)
}

// refusedToo has a bolt that fails the killer's tree before the bolt beside it is killed, on whichever worker.
func refusedToo(t *holdfast.Topology) {
	in := holdfast.Spout(t, "in", numbers(0, perSpout))
	holdfast.Bolt(in, "check", bolt.Sink(func(_ context.Context, v int) error {
		if v == killer {
			time.Sleep(10 * time.Millisecond) // the other tuple is running by then
			return errors.New("no")
		}
		return nil
	}))
	mayKill(holdfast.Custom(in, func(_, tasks int) int { return tasks - 1 }), "above")
}
