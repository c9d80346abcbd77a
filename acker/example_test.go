package acker_test

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/holdfast/holdfast/acker"
	"github.com/holdfast/holdfast/tuple"
)

// A pipeline of its own can use the pool to learn when all the words of a line are done.
func Example() {
	lines := []string{"hold fast", "let go"}
	pool := acker.NewPool(acker.Config{
		Completed: func(tags []uint64) {
			for _, tag := range tags {
				fmt.Printf("done: %s\n", lines[tag])
			}
		},
		Failed: func(_ tuple.Root, tag uint64, cause error) { fmt.Printf("failed: %s: %v\n", lines[tag], cause) },
	})
	// A real program would also start pool.Run, which serves the timeouts.

	// Open a tree for each line, with one edge: the line itself.
	trees := []tuple.Anchor{{Edge: rand.Uint64()}, {Edge: rand.Uint64()}}
	pool.Open(0, trees)

	// Split. The ack of a line carries the edges of its words.
	type word struct {
		text   string
		anchor tuple.Anchor
	}
	var words []word
	for i, ack := range trees {
		for text := range strings.FieldsSeq(lines[i]) {
			edge := rand.Uint64()
			ack.Edge ^= edge
			words = append(words, word{text, tuple.Anchor{Root: ack.Root, Edge: edge}})
		}
		pool.Ack(ack)
	}

	for _, w := range words {
		if w.text == "go" {
			pool.Fail(w.anchor.Root, fmt.Errorf("cannot %s", w.text))
		}
		pool.Ack(w.anchor)
	}
	// Output:
	// done: hold fast
	// failed: let go: cannot go
}
