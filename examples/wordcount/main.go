// Command wordcount prints how often each word occurs in some files.
//
//	go run ./examples/wordcount [--pattern REGEXP] [--output PREFIX [--shards N]] [--tasks split=2,count=4] FILE...
//
// With --fail-rate, a second reader of the lines fails that share of them. They are
// replayed, their words reach the counter again, and the counts come out the same.
// So they do if the program is killed and run again, which --rate leaves time for.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/ops"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

var (
	pattern  = flag.String("pattern", "", "a `regexp` for what separates words, such as \"[^a-zA-Z']+\"; the default is white space")
	output   = flag.String("output", "", "write to files named `PREFIX`-00000-of-0000N, not to standard output")
	shards   = flag.Int("shards", 1, "how many files --output writes")
	failRate = flag.Float64("fail-rate", 0, "share of each line's attempts that fail, from 0 to 1")
	rate     = flag.Float64("rate", 0, "lines to read each second; 0 means as fast as possible")
)

type wordCount = bolt.Result[string, int64]

func main() {
	// Failures here are made up, so there is no outage to wait out.
	ops.Main("wordcount", wire, holdfast.Retry(replay.Policy{Attempts: 200, MaxDelay: 50 * time.Millisecond}))
}

func wire(t *holdfast.Topology, files []string) error {
	words, err := splitter(*pattern)
	switch {
	case err != nil:
		return fmt.Errorf("--pattern: %w", err)
	case !(*failRate >= 0 && *failRate <= 1):
		return fmt.Errorf("--fail-rate is %v, and must be from 0 to 1", *failRate)
	case *output == "" && *shards != 1:
		return errors.New("--shards needs --output")
	}
	empty := t.Counter("empty-lines")
	lines := holdfast.Spout(t, "lines", spout.Lines(files...).Rate(*rate).OnAck(func(_ context.Context, _ tuple.ID, line string) {
		if strings.TrimSpace(line) == "" {
			empty.Add(1)
		}
	}))
	if *failRate > 0 {
		holdfast.Bolt(lines, "audit", bolt.Batch(4096, 10*time.Millisecond, audit))
	}
	sink := bolt.TextFile("-")
	if *output != "" {
		sink = bolt.TextShards(*output, *shards)
	}
	text := holdfast.Bolt(countWords(lines, words), "format", bolt.Map(format))
	holdfast.Bolt(holdfast.ByKey(text, func(line string) string { return line }), "print", sink)
	return nil
}

// countWords is a composite: any function from stream to stream is one.
func countWords(lines holdfast.Stream[string], words func(line string) []string) holdfast.Stream[wordCount] {
	split := bolt.PerTask(func(_ context.Context, task *bolt.Task[string]) (bolt.Bolt[string, string], error) {
		emitted, since := 0, time.Now()
		task.OnTick(time.Second, func(context.Context, *bolt.Out[string]) error {
			slog.Info("splitting", "task", task.Index(), "words_per_second", int(float64(emitted)/time.Since(since).Seconds()))
			emitted, since = 0, time.Now()
			return nil
		})
		return bolt.Func(func(_ context.Context, line string, out *bolt.Out[string]) error {
			for _, word := range words(line) {
				out.Emit(word)
				emitted++
			}
			return nil
		}), nil
	})
	return holdfast.Bolt(holdfast.Bolt(lines, "split", split), "count", bolt.Count[string]())
}

func splitter(pattern string) (func(line string) []string, error) {
	if pattern == "" {
		return strings.Fields, nil
	}
	separator, err := regexp.Compile(pattern)
	return func(line string) []string {
		return slices.DeleteFunc(separator.Split(line, -1), func(word string) bool { return word == "" })
	}, err
}

// audit stands for a bulk write that sometimes fails, by when the line's words have been counted.
func audit(_ context.Context, lines []bolt.Item[string]) error {
	for _, line := range lines {
		if rand.Float64() < *failRate {
			line.Fail(errors.New("a failure that --fail-rate asked for"))
		}
	}
	return nil
}

func format(_ context.Context, c wordCount) (string, error) {
	return fmt.Sprintf("%s: %d", c.Key, c.Value), nil
}
