package simulator

import (
	"context"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/internal/simulator/model"
	"github.com/holdfast/holdfast/internal/simulator/plan"
	"github.com/holdfast/holdfast/tuple"
)

// earlyEvery is the time between results that are not final.
const earlyEvery = 300 * time.Millisecond

// waiting is the state of a key that keeps tuples.
type waiting = bolt.State[int, []plan.Tuple]

// stateful is one stateful bolt in one process. Unless it emits tuples, a second bolt turns its results into those.
type stateful struct {
	handler
	program *program
}

func (s stateful) wire(inputs []stream) stream {
	state := s.node.State
	if s.node.Form == plan.InnerJoin || s.node.Form == plan.LeftJoin {
		return s.join(inputs[0], inputs[1])
	}
	in := holdfast.Merge(inputs[0], inputs[1:]...)
	sum := bolt.Sum(s.key, func(t plan.Tuple) int64 { return t.Value })
	switch s.node.Form {
	case plan.Keyed:
		return addState(s, in, bolt.Keyed(s.key, s.passOn, nil))
	case plan.Delay:
		return addState(s, in, bolt.Keyed(s.key, s.delay, &bolt.KeyOptions[int, []plan.Tuple, plan.Tuple]{OnTimer: s.release}))
	case plan.Gather:
		return s.gather(in)
	case plan.Sliding:
		sum = bolt.Window(bolt.Sliding(state.Size, state.Slide), sum)
	case plan.Sessions:
		sum = bolt.Window(bolt.Sessions(state.Size), sum)
	}
	if state.Early {
		sum = sum.Early(earlyEvery)
	}
	return addResults(s, addState(s, in, sum), s.total)
}

func configured[I, O any](state plan.State, b bolt.Bolt[I, O]) bolt.Bolt[I, O] {
	if state.MemoryBytes > 0 {
		b = b.Memory(state.MemoryBytes)
	}
	return b.Partitions(state.Partitions)
}

func addState[O any](s stateful, in stream, b bolt.Bolt[plan.Tuple, O]) holdfast.Stream[O] {
	return holdfast.Bolt(in, s.node.Name, configured(s.node.State, b), holdfast.Tasks(s.node.Tasks))
}

// addResults adds the bolt that turns each result into tuples.
func addResults[R any](s stateful, results holdfast.Stream[R], tuplesOf func(R) []plan.Tuple) stream {
	return holdfast.Bolt(results, s.addComponent("-results"), bolt.Func(func(_ context.Context, result R, out *bolt.Out[plan.Tuple]) error {
		for _, t := range tuplesOf(result) {
			out.Emit(t)
		}
		return s.process.awake()
	}))
}

// addComponent notes that the node has a further bolt, and returns its name.
func (s stateful) addComponent(suffix string) string {
	name := s.node.Name + suffix
	s.program.components[s.node.Index] = append(s.program.components[s.node.Index], name)
	return name
}

// key is the only call that an aggregate is sure to make for a tuple, and so tells of its delivery.
func (s stateful) key(t plan.Tuple) int {
	s.process.record(model.Delivered, s.node, t)
	return t.Key
}

func (s stateful) passOn(ctx context.Context, t plan.Tuple, state *bolt.State[int, int64], out *bolt.Out[plan.Tuple]) error {
	state.Value++
	t.Key -= t.Drift
	t.Drift = 0
	main, _ := s.plan.Step(s.node, t)
	out.Emit(main[0])
	return s.work(ctx, t, tuple.From(ctx))
}

func (s stateful) delay(ctx context.Context, t plan.Tuple, state *waiting, _ *bolt.Out[plan.Tuple]) error {
	if len(state.Value) == 0 {
		state.SetTimer("release", time.Now().Add(s.node.State.Size))
	}
	state.Value = append(state.Value, t)
	return s.work(ctx, t, tuple.From(ctx))
}

func (s stateful) release(_ context.Context, _ string, state *waiting, out *bolt.Out[plan.Tuple]) error {
	for _, t := range s.stepEach(state.Value) {
		out.Emit(t)
	}
	state.Delete()
	return nil
}

func (s stateful) stepEach(tuples []plan.Tuple) (emitted []plan.Tuple) {
	for _, t := range tuples {
		main, _ := s.plan.Step(s.node, t)
		emitted = append(emitted, main...)
	}
	return emitted
}

func (s stateful) gather(in stream) stream {
	windows := bolt.Tumbling(s.node.State.Size).ProcessingTime()
	if count := s.node.State.Count; count > 0 {
		windows = bolt.Counting(count)
	}
	list := bolt.Aggregate(s.key, bolt.Aggregator[plan.Tuple, []plan.Tuple, []plan.Tuple]{
		Add:    func(tuples []plan.Tuple, t plan.Tuple) []plan.Tuple { return append(tuples, t) },
		Result: s.stepEach,
	})
	lists := addState(s, in, bolt.Window(windows, list))
	return addResults(s, lists, func(r bolt.Result[int, []plan.Tuple]) []plan.Tuple { return r.Value })
}

// total keeps the final results, and the running totals of an endless sum.
func (s stateful) total(r bolt.Result[int, int64]) []plan.Tuple {
	t := s.node.Total(r.Key, sinceFirstEvent(r.Start), sinceFirstEvent(r.End), r.Value)
	switch {
	case s.node.Form == plan.Sum && !s.plan.Bounded:
		t.Version = r.Version
	case !r.Final:
		return nil
	}
	return []plan.Tuple{t}
}

func (s stateful) join(left, right stream) stream {
	join := bolt.InnerJoin[int, plan.Tuple, plan.Tuple]
	if s.node.Form == plan.LeftJoin {
		join = bolt.LeftJoin[int, plan.Tuple, plan.Tuple]
	}
	s.addComponent(".left")
	s.addComponent(".right")
	joining := configured(s.node.State, join(bolt.Tumbling(s.node.State.Size), s.key, s.key))
	pairs := holdfast.Join(left, right, s.node.Name, joining, holdfast.Tasks(s.node.Tasks))
	return addResults(s, pairs, func(pair bolt.Joined[int, plan.Tuple, plan.Tuple]) []plan.Tuple {
		return []plan.Tuple{s.node.Joined(pair.Left, pair.Right, sinceFirstEvent(pair.End))}
	})
}

// sinceFirstEvent turns the bound of a window into the plan's time. A result with no window has zero bounds.
func sinceFirstEvent(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return t.Sub(firstEventTime)
}
