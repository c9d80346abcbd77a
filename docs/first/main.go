// Command first is the program in the README.
package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/ops"
	"github.com/holdfast/holdfast/spout"
)

func main() {
	ops.Main("words", func(t *holdfast.Topology, files []string) error {
		lines := holdfast.Spout(t, "lines", spout.Lines(files...))
		words := holdfast.Bolt(lines, "split", bolt.Func(split))
		counts := holdfast.Bolt(words, "count", bolt.Count[string]())
		holdfast.Bolt(counts, "print", bolt.Sink(show))
		return nil
	})
}

// Returning nil acks the line. An error, a panic or a hang replays it.
func split(_ context.Context, line string, out *bolt.Out[string]) error {
	for word := range strings.FieldsSeq(line) {
		out.Emit(word)
	}
	return nil
}

func show(_ context.Context, count bolt.Result[string, int64]) error {
	_, err := fmt.Println(count.Key, count.Value)
	return err
}
