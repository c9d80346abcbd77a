package holdfast_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

func show[T any](_ context.Context, v T) error {
	_, err := fmt.Println(v)
	return err
}

func run(t *holdfast.Topology, options ...holdfast.RunOption) {
	if err := t.Run(context.Background(), replay.Memory(), options...); err != nil {
		log.Fatal(err)
	}
}

func Example() {
	t := holdfast.New("words")
	lines := holdfast.Spout(t, "lines", spout.Slice([]string{"hold fast"}))
	words := holdfast.Bolt(lines, "split", bolt.Func(func(ctx context.Context, line string, out *bolt.Out[string]) error {
		if tuple.From(ctx).Attempt == 1 {
			return errors.New("not this time") // the line is replayed
		}
		for word := range strings.FieldsSeq(line) {
			out.Emit(word)
		}
		return nil
	}))
	holdfast.Bolt(words, "print", bolt.Sink(show[string]))
	run(t)
	fmt.Println("replays:", t.Stats().Replayed)
	// Output:
	// hold
	// fast
	// replays: 1
}

func ExampleSide() {
	invalid := bolt.NewSide[string]("invalid")
	t := holdfast.New("numbers")
	texts := holdfast.Spout(t, "texts", spout.Slice([]string{"1", "two", "3"}))
	numbers := holdfast.Bolt(texts, "parse", bolt.Func(func(_ context.Context, text string, out *bolt.Out[int]) error {
		if n, err := strconv.Atoi(text); err == nil {
			out.Emit(n)
		} else {
			invalid.Emit(out, text)
		}
		return nil
	}))
	holdfast.Bolt(holdfast.Side(numbers, invalid), "report", bolt.Sink(show[string]))
	run(t)
	// Output: two
}

func ExampleByKey() {
	t := holdfast.New("tally")
	words := holdfast.Spout(t, "words", spout.Slice([]string{"a", "b", "a"}))
	count := bolt.PerTask(func(_ context.Context, task *bolt.Task[string]) (bolt.Bolt[string, string], error) {
		counts := map[string]int{} // this task's own
		task.OnEnd(func(_ context.Context, out *bolt.Out[string]) error {
			for word, n := range counts {
				out.Emit(fmt.Sprint(word, ": ", n))
			}
			return nil
		})
		return bolt.Func(func(_ context.Context, word string, _ *bolt.Out[string]) error {
			counts[word]++
			return nil
		}), nil
	})
	totals := holdfast.Bolt(holdfast.ByKey(words, strings.ToLower), "count", count, holdfast.Tasks(4))
	holdfast.Bolt(totals, "print", bolt.Sink(show[string]))
	run(t)
	// Unordered output:
	// a: 2
	// b: 1
}

func ExampleTopology_DeadLetters() {
	t := holdfast.New("import")
	rows := holdfast.Spout(t, "rows", spout.Slice([]int{10, -1, 30}))
	holdfast.Bolt(rows, "insert", bolt.Batch(100, time.Second, func(_ context.Context, items []bolt.Item[int]) error {
		for _, item := range items {
			if item.Value < 0 {
				item.Fail(bolt.Permanent(errors.New("negative amount")))
			}
		}
		return nil
	}))
	run(t, holdfast.TolerateDeadLetters(1))
	for letter, err := range t.DeadLetters(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		amount, _ := replay.Value[int](letter)
		fmt.Println(amount, "failed in", letter.Failures[0].Component+":", letter.Failures[0].Err)
	}
	// Output: -1 failed in insert: negative amount
}
