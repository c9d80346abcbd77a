package telemetry

import (
	"math"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"
)

// Failures, and by default messages whose callers are being traced, have caps of their own.
const (
	cappedPerSecond = 50
	cappedBurst     = 200
)

// Sampling is the root package's Sampling, which explains the fields.
type Sampling struct {
	PerSecond     float64
	Share         float64
	FollowCallers bool
}

// sampler decides for whole segments, so that an unsampled message costs nothing.
type sampler struct {
	Sampling
	own, callers, failures *rate.Limiter
}

func newSampler(s Sampling) sampler {
	callers := rate.NewLimiter(rate.Inf, 0)
	if s.PerSecond > 0 {
		callers = rate.NewLimiter(cappedPerSecond, cappedBurst)
	}
	return sampler{s, rate.NewLimiter(rate.Limit(s.PerSecond), int(math.Ceil(s.PerSecond))), callers, rate.NewLimiter(cappedPerSecond, cappedBurst)}
}

// choose returns, in order, which of n messages to trace.
func (s sampler) choose(n int) (chosen []int) {
	if s.Share > 0 {
		// The gaps between the successes of many trials are geometric.
		gap := func() int { return int(min(math.Log(1-rand.Float64())/math.Log1p(-s.Share), float64(n))) }
		for i := gap(); i < n; i += 1 + gap() {
			chosen = append(chosen, i)
		}
		return chosen
	}
	now := time.Now()
	if k := min(int(s.own.TokensAt(now)), n); k > 0 && s.own.AllowN(now, k) {
		for i := range k {
			chosen = append(chosen, i*n/k+rand.IntN(n/k))
		}
	}
	return chosen
}
