package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/spout"
)

// exact is wordcount with durable counts, each of which a sink hears at every commit that changes it.
func exact(s shape) (trial, error) {
	lines, err := corpus()
	if err != nil {
		return trial{}, err
	}
	t, tally := holdfast.New(topologyName), map[string]*int64{}
	source, checkAcks := countAcks(looping(s, lines))
	words := holdfast.Bolt(holdfast.Spout(t, "lines", source), "split", bolt.Func(split), holdfast.Tasks(s.tasks))
	counts := holdfast.Bolt(words, "count", bolt.Count[string](), holdfast.Tasks(2))
	holdfast.Bolt(counts, "sink", bolt.Sink(func(_ context.Context, count bolt.Result[string, int64]) error {
		if n := tally[count.Key]; n != nil {
			*n = max(*n, count.Value)
		} else {
			tally[count.Key] = new(count.Value)
		}
		return nil
	}))
	return trial{topology: t, store: "redis", verify: func(n int64) error {
		return errors.Join(checkAcks(n), checkCounts(lines, n, []map[string]*int64{tally}))
	}}, nil
}

// eventSpacing is the event time between two messages of keyed.
const eventSpacing = 10 * time.Microsecond

var windows = map[string]bolt.Windows{
	"tumbling": bolt.Tumbling(time.Second), "sliding": bolt.Sliding(10*time.Second, time.Second),
	"sessions": bolt.Sessions(50 * time.Millisecond), "counting": bolt.Counting(100),
}

// keyed counts numbered messages by a key that is spread evenly at random, in windows of event time or in none.
func keyed(s shape) (trial, error) {
	key := func(n uint64) uint64 { return (n*0x9E3779B97F4A7C15>>16 ^ n*n>>7) % uint64(s.keys) }
	count := bolt.CountBy(key)
	if w, ok := windows[s.window]; ok {
		count = bolt.Window(w, count)
	} else if s.window != "none" || s.keys < 1 {
		return trial{}, fmt.Errorf("--window is %q and --keys %d: they must be none, tumbling, sliding, sessions or counting, and above zero", s.window, s.keys)
	}
	source, checkAcks := countAcks(spout.Seekable(func(ctx context.Context, cursor *spout.Cursor[uint64]) (err error) {
		for n := cursor.Position(); err == nil; n++ {
			err = cursor.Emit(ctx, n, n+1)
		}
		return err
	}).EventTime(func(n uint64) (time.Time, error) { return time.Unix(0, int64(n)*int64(eventSpacing)), nil }, 0))
	t, results := holdfast.New(topologyName), 0
	counts := holdfast.Bolt(holdfast.Spout(t, "numbers", source), "count", count, holdfast.Tasks(s.tasks))
	holdfast.Bolt(counts, "sink", bolt.Sink(func(context.Context, bolt.Result[uint64, int64]) error {
		results++
		return nil
	}))
	return trial{topology: t, store: "redis", verify: func(n int64) error {
		if results == 0 {
			return errors.New("there was no result")
		}
		return checkAcks(n)
	}}, nil
}
