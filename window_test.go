package holdfast_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

func countAll() bolt.Bolt[int, tally] { return bolt.CountBy(func(int) int { return 0 }) }

// inSeconds makes each value its own event time.
func inSeconds(source spout.Source[int]) spout.Source[int] {
	return source.EventTime(func(v int) (time.Time, error) {
		if v < 0 {
			return time.Time{}, errBoom
		}
		return second(v), nil
	}, 0)
}

// wantWindows lets a second pass, and checks the results since the last call, as "start-end:count", with "?" if early.
func wantWindows(t *testing.T, out *seen[tally], origin time.Time, want ...string) {
	t.Helper()
	time.Sleep(time.Second)
	var got []string
	for _, r := range out.all() {
		got = append(got, fmt.Sprintf("%v-%v:%d%s", r.Start.Sub(origin).Seconds(), r.End.Sub(origin).Seconds(), r.Value, map[bool]string{false: "?"}[r.Final]))
	}
	equalSlices(t, "results", got, want)
	out.reset()
}

func send(t *testing.T, inbox *spout.Inbox[int], values ...int) {
	t.Helper()
	for _, v := range values {
		_, err := inbox.Submit(t.Context(), fmt.Sprint("m", v), v)
		must(t, err)
	}
}

func TestAWindowLongerThanTheTimeoutCausesNoReplayAndOutlivesAStop(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var out seen[tally]
		store, began, wire := replay.Memory(), time.Now(), feeding(bolt.Window(bolt.Tumbling(5*time.Second), countAll()), &out)
		topology, w := start(t, store, emitting(1, 2, 3), wire, holdfast.Timeout(time.Second))
		time.Sleep(3 * time.Second)
		must(t, w.Stop())
		equal(t, "stats", topology.Stats(), holdfast.Stats{Accepted: 3, Completed: 3})
		start(t, store, emitting(4), wire)
		wantWindows(t, &out, began)
		time.Sleep(time.Second)
		wantWindows(t, &out, began, "0-5:4")
	})
}

func TestWindowsInProcessingTime(t *testing.T) {
	for want, b := range map[string]bolt.Bolt[int, tally]{
		"[-2-2:2 0-4:3 2-6:1 6-10:1 8-12:1]":   bolt.Window(bolt.Sliding(4*time.Second, 2*time.Second).ProcessingTime(), countAll()),
		"[0-6:3 8-11:1]":                       bolt.Window(bolt.Sessions(3*time.Second).ProcessingTime(), countAll()),
		"[0-8:2? 0-8:3? 0-8:3 8-16:1? 8-16:1]": bolt.Window(bolt.Tumbling(8*time.Second).ProcessingTime(), countAll()).Early(1500 * time.Millisecond),
	} {
		bubble(t, func(t *testing.T) {
			var out seen[tally]
			began, inbox := time.Now(), new(spout.Inbox[int])
			start(t, replay.Memory(), inSeconds(inbox.Source()), feeding(b, &out))
			for _, at := range []time.Duration{0, 1, 3, 8} {
				time.Sleep(time.Until(began.Add(at * time.Second)))
				send(t, inbox, 0)
			}
			time.Sleep(time.Minute)
			wantWindows(t, &out, began, strings.Fields(strings.Trim(want, "[]"))...)
		})
	}
}

func TestCountWindowsEndWithAPartialOne(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var sums []int
		for _, r := range holdfasttest.Run(t, upTo(8), through(bolt.Window(bolt.Counting(3), bolt.Sum(func(int) int { return 0 }, self)))).Out {
			sums = append(sums, r.Value)
		}
		equalSlices(t, "sums", sums, []int{0 + 1 + 2, 3 + 4 + 5, 6 + 7})
	})
}

func TestAPendingMessageHoldsTheWatermarkAndIsNamed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var out seen[tally]
		var run *engine.Run
		inbox := new(spout.Inbox[int])
		topology, _ := start(t, replay.Memory(), inSeconds(inbox.Source()), func(in ints) {
			feeding(bolt.Window(bolt.Tumbling(10*time.Second), countAll()), &out)(holdfast.Bolt(in, "check", tap(func(ctx context.Context, v int) error {
				if v == 12 && firstAttempt(ctx) {
					return errBoom
				}
				return nil
			})))
		}, holdfast.Retry(replay.Policy{FirstDelay: 10 * time.Minute}), func(c *engine.Config) { c.Watchers = append(c.Watchers, func(r *engine.Run) { run = r }) })

		send(t, inbox, 1, 11, 12, 35)
		time.Sleep(4 * time.Minute)
		wantWindows(t, &out, second(0), "0-10:1")
		state := run.Status().Components[2].State
		equal(t, "watermark", fmt.Sprint(state.Watermark.Unix(), " ", state.HeldBy), "11 in: message m12")
		time.Sleep(10 * time.Minute)
		wantWindows(t, &out, second(0), "10-20:2")

		future := int(time.Now().Unix()) + 3600
		send(t, inbox, future, 36, 29, -1, 41)
		wantWindows(t, &out, second(0), "30-40:2")
		causes := map[string]error{}
		for letter, err := range topology.DeadLetters(t.Context()) {
			must(t, err)
			causes[letter.ID.Label] = letter.Failures[0]
		}
		equal(t, "dead letters", len(causes), 2)
		wantError(t, causes["m29"], nil, "is late", "00:00:29Z", "come to 1970-01-01T00:00:36Z", "Late output")
		wantError(t, causes["m-1"], nil, "no event time: boom")
	})
}

func TestAnIdlePartitionStopsHoldingTheWatermark(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var out seen[tally]
		busy, idle, topology := new(spout.Inbox[int]), new(spout.Inbox[int]), holdfast.New("test")
		both := holdfast.Merge(holdfast.Spout(topology, "busy", inSeconds(busy.Source())), holdfast.Spout(topology, "idle", inSeconds(idle.Source())))
		feeding(bolt.Window(bolt.Tumbling(10*time.Second), countAll()), &out)(both)
		holdfasttest.Start(t, topology, replay.Memory())
		send(t, idle, 1)
		time.Sleep(30 * time.Second)
		send(t, busy, 2, 15)
		wantWindows(t, &out, second(0))
		time.Sleep(30 * time.Second)
		wantWindows(t, &out, second(0), "0-10:2")
		time.Sleep(3 * time.Minute)
		wantWindows(t, &out, second(0))
	})
}

func TestAResultThatFailsDownstreamIsDeliveredAfterAKill(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var out seen[tally]
		store, window := replay.Memory(), bolt.Window(bolt.Tumbling(10*time.Second), countAll())
		topology, w := start(t, store, inSeconds(emitting(1, 2, 11)), func(in ints) {
			holdfast.Bolt(holdfast.Bolt(in, "work", window), "out", bolt.Sink(func(context.Context, tally) error { return errBoom }))
		}, holdfast.Retry(replay.Policy{FirstDelay: time.Second}))
		time.Sleep(400 * time.Millisecond)
		equal(t, "replays", topology.Stats().Replayed, 1)
		w.Crash()
		start(t, store, inSeconds(emitting[int]()), feeding(window, &out))
		wantWindows(t, &out, second(0), "0-10:2")
	})
}

func TestEventTimersFireByTheWatermarkAndAtTheEnd(t *testing.T) {
	type state = bolt.State[int, int]
	bubble(t, func(t *testing.T) {
		var out seen[int]
		keyed := bolt.Keyed(self, func(_ context.Context, _ int, s *state, _ *bolt.Out[int]) error {
			s.SetEventTimer("silence", s.EventTime().Add(5*time.Second))
			return nil
		}, &bolt.KeyOptions[int, int, int]{OnTimer: func(_ context.Context, _ string, s *state, out *bolt.Out[int]) error {
			out.Emit(int(s.EventTime().Unix()))
			return nil
		}})
		values := make(chan int, 3)
		values <- 1
		values <- 4
		values <- 7
		_, w := start(t, replay.Memory(), inSeconds(spout.Chan(values)), feeding(keyed, &out))
		time.Sleep(3 * time.Minute)
		equalSlices(t, "before the end", out.all(), []int{6})
		close(values)
		must(t, w.Wait())
		equalSlices(t, "after the end", sorted(out.all()), []int{6, 9, 12})
	})
}

func TestSpoutsWithAndWithoutEventTimeCannotShareAWindow(t *testing.T) {
	topology := holdfast.New("test")
	both := holdfast.Merge(holdfast.Spout(topology, "a", inSeconds(emitting(1))), holdfast.Spout(topology, "b", emitting(1)))
	holdfast.Bolt(both, "work", bolt.Window(bolt.Tumbling(time.Second), countAll()))
	wantError(t, topology.Run(t.Context(), replay.Memory()), nil, "a has event time and b has none")
}
