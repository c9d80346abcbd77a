package holdfasttest_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/tuple"
)

var parse = bolt.Map(func(_ context.Context, text string) (int, error) { return strconv.Atoi(text) })

func TestCallGivesEachValueOnce(t *testing.T) {
	r := holdfasttest.Call(t, parse, "1", "x", "2")
	r.WantOut(2, 1)
	r.WantAcked("1", "2")
	r.WantFailed("x")
	r.WantDead()
	if !errors.Is(r.Failed[0], strconv.ErrSyntax) {
		t.Errorf("got %v", r.Failed[0])
	}
}

// complaints stands in for a test that is meant to fail.
type complaints struct {
	testing.TB
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestAssertionsSayWhatIsMissingAndExtra(t *testing.T) {
	c := &complaints{TB: t}
	r := holdfasttest.Run(c, []string{"1", "1", "x"}, func(in holdfast.Stream[string]) holdfast.Stream[int] {
		return holdfast.Bolt(in, "parse", parse)
	})
	r.WantOut(1, 3)
	r.WantAcked("1")
	r.WantFailed("x")
	r.WantDead()
	for _, says := range []string{
		"the output: got 2 values and want 2\nmissing: [3]\nextra:   [1]", "the acked inputs: got 2", "the failed inputs: got 12", `extra:   ["x"]`,
	} {
		if !strings.Contains(c.text, says) {
			t.Errorf("the complaints do not say %q: %s", says, c.text)
		}
	}
}

func TestReplayAllExposesAHandlerThatIsNotIdempotent(t *testing.T) {
	naive, careful := 0, map[string]int{}
	holdfasttest.Run(t, []int{5, 5}, func(in holdfast.Stream[int]) holdfast.Stream[bolt.None] {
		return holdfast.Bolt(in, "charge", bolt.Sink(func(ctx context.Context, cents int) error {
			naive += cents
			careful[tuple.From(ctx).Key()] = cents
			return nil
		}))
	}, holdfasttest.ReplayAll()).WantAcked(5, 5)
	if naive != 20 || len(careful) != 2 {
		t.Errorf("the naive handler charged %d, and the careful one %v", naive, careful)
	}
}
