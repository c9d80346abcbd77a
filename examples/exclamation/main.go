// Command exclamation is Storm's classic first topology: a spout of words, and
// two bolts that each append "!!!", anchoring and acking by hand.
//
//	go run ./examples/exclamation [--words N] [--every DURATION] [--fail-rate P]
//
// It prints each result, and logs each ack and fail with the message's id.
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/ops"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

var (
	limit    = flag.Int("words", 0, "stop after this many words; 0 means run until interrupted")
	every    = flag.Duration("every", 100*time.Millisecond, "time between words")
	failRate = flag.Float64("fail-rate", 0, "share of its tuples that each bolt fails")
)

func main() {
	ops.Main("exclamation", func(t *holdfast.Topology, _ []string) error {
		source := spout.Func(emitWords).OnAck(acked).OnFail(failed)
		if *limit > 0 {
			source = source.Bounded("")
		}
		words := holdfast.Spout(t, "word", source)
		loud := holdfast.Bolt(words, "exclaim1", bolt.Manual(exclaim), holdfast.Tasks(3))
		louder := holdfast.Bolt(loud, "exclaim2", bolt.Manual(exclaim), holdfast.Tasks(2))
		holdfast.Bolt(louder, "print", bolt.TextFile("-"))
		return nil
	})
}

func emitWords(ctx context.Context, out *spout.Out[string]) error {
	words := []string{"anchor", "bolt", "spout", "stream", "tuple"}
	for n := 0; *limit <= 0 || n < *limit; n++ {
		if err := out.EmitID(ctx, uuid.NewString(), words[rand.N(len(words))]); err != nil {
			return err
		}
		select {
		case <-time.After(*every):
		case <-ctx.Done():
		}
	}
	return nil
}

func acked(_ context.Context, id tuple.ID, word string) {
	slog.Info("ack", "id", id.String(), "word", word)
}

func failed(_ context.Context, id tuple.ID, word string, failure tuple.Failure) {
	slog.Info("fail", "id", id.String(), "word", word, "failure", failure)
}

func exclaim(_ context.Context, in *bolt.Tuple[string], out *bolt.Collector[string]) error {
	if rand.Float64() < *failRate {
		return in.Fail(errors.New("a failure that --fail-rate asked for"))
	}
	if err := out.Emit(in.Value+"!!!", in); err != nil {
		return err
	}
	return in.Ack()
}
