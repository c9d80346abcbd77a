package task

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// tripAfter is how many new tuples in a row must fail to open the breaker.
	tripAfter = 5
	// The first probe comes soon, since a few bad payloads look like an outage
	// too. The pause then doubles.
	firstProbePause = time.Millisecond
	lastProbePause  = time.Second
)

// errNoEvidence is the outcome of a call that says nothing about the dependency.
var errNoEvidence = errors.New("no evidence")

// circuit is the breaker of a guarded bolt, which its tasks share.
//
// The circuit is calm while one more success would change nothing: the breaker is closed, it has counted no
// failure since the last success, and no tuple has been set aside since. A task need not report such a success.
type circuit struct {
	breaker *gobreaker.TwoStepCircuitBreaker[struct{}]
	// calm numbers the present spell of calm, and is zero between spells. It changes with mu held.
	calm atomic.Uint64

	mu        sync.Mutex
	successes uint64
	pauses    backoff.Doubling
	// nextProbe is zero until the first probe since the last success has been scheduled.
	nextProbe time.Time
}

func newCircuit(bolt string, warn func(message string, args ...any)) *circuit {
	settings := gobreaker.Settings{
		Name:        bolt,
		Timeout:     firstProbePause / 2,
		ReadyToTrip: func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= tripAfter },
		IsExcluded:  func(err error) bool { return errors.Is(err, errNoEvidence) },
		OnStateChange: func(_ string, from, to gobreaker.State) {
			if from == gobreaker.StateClosed {
				warn("the circuit breaker is open, and tuples wait")
			} else if to == gobreaker.StateClosed {
				warn("the circuit breaker has closed again")
			}
		},
	}
	return &circuit{
		breaker: gobreaker.NewTwoStepCircuitBreaker[struct{}](settings),
		pauses:  backoff.Doubling{First: firstProbePause, Max: lastProbePause},
	}
}

func (c *circuit) closed() bool { return c.breaker.State() == gobreaker.StateClosed }

// allow admits a call, whose outcome must then be passed to done. While the
// breaker is not closed, it admits only probes.
func (c *circuit) allow(probe bool) (done func(error)) {
	if !probe && !c.closed() {
		return nil
	}
	report, err := c.breaker.Allow()
	if err != nil {
		return nil
	}
	return func(err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if err != nil {
			c.calm.Store(0)
			report(err)
			return
		}
		report(nil)
		c.countSuccess()
	}
}

func (c *circuit) countSuccess() {
	c.successes++
	c.pauses.Reset()
	c.nextProbe = time.Time{}
	// The breaker ignores a call that began before its last change of state.
	if c.calm.Load() == 0 && c.closed() && c.breaker.Counts().ConsecutiveFailures == 0 {
		c.calm.Store(c.successes)
	}
}

// calmSince reports whether the circuit has been calm ever since calm had some value.
func (c *circuit) calmSince(spell uint64) bool { return spell != 0 && c.calm.Load() == spell }

// awaitSuccess returns a count that succeeded will exceed once another call has succeeded.
func (c *circuit) awaitSuccess() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calm.Store(0)
	return c.successes
}

// succeeded returns how many successes have been reported.
func (c *circuit) succeeded() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.successes
}

// probe reports whether it is time for a probe, which the caller must then make,
// and returns the time of the next.
func (c *circuit) probe(now time.Time) (turn bool, next time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	scheduled := !c.nextProbe.IsZero()
	turn = scheduled && !now.Before(c.nextProbe)
	if turn || !scheduled {
		c.nextProbe = now.Add(c.pauses.Next())
	}
	return turn, c.nextProbe
}
