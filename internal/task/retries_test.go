package task

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/batch"
)

func TestARetryWaitsLongerAfterEachStrikeButNotAfterAnOutage(t *testing.T) {
	now := time.Unix(0, 0)
	r := newRetry(nil, now, 0)
	for i, step := range []struct {
		outage  bool
		strikes int
		pause   time.Duration
	}{{true, 0, 5}, {false, 1, 5}, {false, 2, 10}, {true, 2, 10}, {false, 3, 20}} {
		r.failed(now, step.outage)
		if r.calls != i+1 || r.strikes != step.strikes || r.due.Sub(now) != step.pause*time.Millisecond {
			t.Fatalf("after failure %d: got %+v, want %+v", i+1, r, step)
		}
	}
}

// nextRetry is what a queue should give, of all that it has in the order in which they were put.
func nextRetry(all []*retry, now time.Time, probe bool) *retry {
	untried := slices.DeleteFunc(slices.Clone(all), func(r *retry) bool { return r.calls > 0 })
	switch {
	case len(all) == 0:
		return nil
	case len(untried) > 0 && probe:
		return untried[len(untried)-1]
	case len(untried) > 0:
		return untried[0]
	}
	soonest := slices.MinFunc(all, func(a, b *retry) int { return cmp.Compare(a.due.Unix(), b.due.Unix()) })
	if soonest.due.After(now) && !probe {
		return nil
	}
	return soonest
}

func TestTheRetryQueueAgreesWithAList(t *testing.T) {
	someTime := rapid.Map(rapid.Int64Range(1, 9), func(s int64) time.Time { return time.Unix(s, 0) })
	rapid.Check(t, func(t *rapid.T) {
		var q retryQueue
		var all []*retry
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				r := &retry{calls: rapid.IntRange(0, 2).Draw(t, "calls"), due: someTime.Draw(t, "due")}
				r.tuple = &batch.Batch{Bytes: rapid.IntRange(0, maxRetryBytes/2).Draw(t, "bytes")}
				q.put(r)
				all = append(all, r)
			},
			"take": func(t *rapid.T) {
				now, probe := someTime.Draw(t, "now"), rapid.Bool().Draw(t, "probe")
				want := nextRetry(all, now, probe)
				if !probe && len(all) > 0 && q.due().After(now) != (want == nil) {
					t.Fatalf("at %v, the next is said to be due at %v", now, q.due())
				}
				if got := q.take(now, probe); got != want {
					t.Fatalf("got %+v, want %+v", got, want)
				}
				all = slices.DeleteFunc(all, func(r *retry) bool { return r == want })
			},
			"remove": func(t *rapid.T) {
				gone := map[*retry]bool{}
				for _, r := range all {
					if rapid.Bool().Draw(t, "gone") {
						gone[r] = true
					}
				}
				q.remove(gone)
				all = slices.DeleteFunc(all, func(r *retry) bool { return gone[r] })
			},
			"": func(t *rapid.T) {
				bytes := 0
				for _, r := range all {
					bytes += r.tuple.Bytes
				}
				if q.len() != len(all) || q.full(1) != (bytes >= maxRetryBytes) {
					t.Fatalf("it has %d tuples and %d bytes, want %d and %d", q.len(), q.bytes, len(all), bytes)
				}
			},
		})
	})
}
