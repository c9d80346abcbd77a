// Command wordcount prints how often each word occurs in some files.
//
//	go run ./examples/wordcount [--fail-rate P] [--rate LINES_PER_S] FILE...
//
// With --fail-rate, split fails that share of its calls. Those lines are
// replayed, and the counts come out the same.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/ops"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

var (
	failRate = flag.Float64("fail-rate", 0, "share of the calls of split that fail, from 0 to 1")
	rate     = flag.Float64("rate", 0, "lines to read each second; 0 means as fast as possible")
)

func main() {
	// Failures here are made up, so there is no outage to wait out.
	ops.Main("wordcount", wire, holdfast.Retry(replay.Policy{Attempts: 200, MaxDelay: 50 * time.Millisecond}))
}

func wire(t *holdfast.Topology, files []string) error {
	if !(*failRate >= 0 && *failRate <= 1) {
		return fmt.Errorf("--fail-rate is %v, and must be from 0 to 1", *failRate)
	}
	lines := holdfast.Spout(t, "lines", spout.Lines(files...).Rate(*rate))
	words := holdfast.Bolt(lines, "split", bolt.Func(split))
	byWord := holdfast.ByKey(words, func(word string) string { return word })
	counts := holdfast.Bolt(byWord, "count", bolt.PerTask(count), holdfast.Tasks(2))
	holdfast.Bolt(counts, "print", bolt.TextFile("-"))
	return nil
}

// split emits the words of a line. An error fails the line, which is then replayed.
func split(_ context.Context, line string, out *bolt.Out[string]) error {
	if rand.Float64() < *failRate {
		return errors.New("a failure that --fail-rate asked for")
	}
	for word := range strings.FieldsSeq(line) {
		out.Emit(word)
	}
	return nil
}

// count tallies one task's share of the words, and emits the totals at the end of input.
func count(_ context.Context, task *bolt.Task[string]) (bolt.Bolt[string, string], error) {
	counts := map[string]*int{}
	task.OnEnd(func(_ context.Context, out *bolt.Out[string]) error {
		for _, word := range slices.Sorted(maps.Keys(counts)) {
			out.Emit(fmt.Sprintf("%s: %d", word, *counts[word]))
		}
		return nil
	})
	return bolt.Func(func(_ context.Context, word string, _ *bolt.Out[string]) error {
		n := counts[word]
		if n == nil {
			n = new(int)
			counts[strings.Clone(word)] = n // a copy, or the key would keep its whole line alive
		}
		*n++
		return nil
	}), nil
}
