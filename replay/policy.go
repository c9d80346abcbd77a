package replay

import (
	"cmp"
	"time"
)

// Policy says when a failed message is replayed, and when it becomes a dead
// letter. The delay doubles with each failure. A zero field has its default.
type Policy struct {
	// Attempts is how often a message is tried in all. The default is 12 in a
	// bounded run, which takes about a minute, and otherwise 29, about an hour.
	Attempts int
	// FirstDelay is the longest wait after the first failure. The default is 40 ms.
	FirstDelay time.Duration
	// MaxDelay is the longest wait of all. The default is 5 minutes.
	MaxDelay time.Duration
}

// WithDefaults fills in the zero fields, for a bounded run or an endless one.
func (p Policy) WithDefaults(bounded bool) Policy {
	attempts := 29
	if bounded {
		attempts = 12
	}
	return Policy{
		Attempts:   cmp.Or(p.Attempts, attempts),
		FirstDelay: cmp.Or(p.FirstDelay, 40*time.Millisecond),
		MaxDelay:   cmp.Or(p.MaxDelay, max(5*time.Minute, p.FirstDelay)),
	}
}

// Delay returns the wait after the given number of failures. Jitter, from 0 to
// 1, takes off up to half, so that messages that failed together part ways.
func (p Policy) Delay(failures int, jitter float64) time.Duration {
	delay := p.MaxDelay
	if doublings := max(failures-1, 0); p.FirstDelay <= p.MaxDelay>>doublings {
		delay = p.FirstDelay << doublings
	}
	return delay - time.Duration(jitter*float64(delay/2))
}
