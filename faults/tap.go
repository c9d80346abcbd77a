package faults

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/tuple"
)

var errPoison = fmt.Errorf("%w: the message is poison", ErrInjected)

// tap is one task's source of faults. It implements [core.Tap].
type tap struct {
	injector *Injector
	bolt     string
	random   rand.PCG
	// current is the bolt's faults in spec.
	spec    *spec
	current *mix
	// spared is how many of the next calls have been drawn, and have no fault.
	spared int
}

// strike is the fault that chance gives one call.
type strike int

const (
	noStrike strike = iota
	errorStrike
	flakyStrike
	panicStrike
	hangStrike
)

func (a attachment) Tap(bolt string, task int) core.Tap {
	t := &tap{injector: a.Injector, bolt: bolt}
	t.random.Seed(a.seed, xxh3.HashString(bolt)+uint64(task))
	return t
}

func (t *tap) faults() *mix {
	if s := t.injector.spec.Load(); s != t.spec {
		t.spec = s
		t.spared = 0
		t.current = s.at(t.bolt)
	}
	return t.current
}

// below reports whether a random number falls within a share of all numbers.
func below(random uint64, share float64) bool { return float64(int64(random>>11)) < share*(1<<53) }

func (t *tap) strikes(share float64) bool { return share > 0 && below(t.random.Uint64(), share) }

func (t *tap) Active() bool { return t.faults() != nil }

func (t *tap) Call(ctx context.Context, tuples int, info func(int) tuple.Info) error {
	m := t.faults()
	if m == nil {
		return nil
	}
	if m.slow > 0 {
		if err := wait(ctx, m.slow); err != nil {
			return err
		}
	}
	drawn := noStrike
	if t.spared > 0 {
		t.spared--
	} else {
		drawn = t.draw(m)
	}
	switch {
	case drawn == errorStrike, drawn == flakyStrike && info(0).Attempt == 1:
		return ErrInjected
	case drawn == panicStrike:
		panic(ErrInjected)
	case drawn == hangStrike:
		<-ctx.Done()
		return ErrInjected
	}
	for i := 0; m.poison > 0 && i < tuples; i++ {
		// Not by the seed, so that a message stays poison through a restart.
		if below(xxh3.HashString(info(i).MessageID), m.poison) {
			return errPoison
		}
	}
	return nil
}

func (t *tap) draw(m *mix) strike {
	switch {
	case t.strikes(m.err):
		return errorStrike
	case t.strikes(m.flaky):
		return flakyStrike
	case t.strikes(m.panics):
		return panicStrike
	case t.strikes(m.hang):
		return hangStrike
	}
	return noStrike
}

func (t *tap) Spared(limit int) int {
	m := t.faults()
	if m == nil {
		return limit
	}
	if m.slow > 0 || m.poison > 0 {
		return 0
	}
	for ; t.spared < limit; t.spared++ {
		before := t.random
		if t.draw(m) != noStrike {
			t.random = before // so that Call draws it again
			break
		}
	}
	return min(t.spared, limit)
}

func (t *tap) Made(calls int) { t.spared = max(t.spared-calls, 0) }

func (t *tap) Losing() bool {
	m := t.faults()
	return m != nil && m.drop+m.dropAcks+m.forget > 0
}

func (t *tap) Loses(loss core.Loss) bool {
	m := t.faults()
	return m != nil && t.strikes([...]float64{core.LostTuple: m.drop, core.LostAck: m.dropAcks, core.ForgottenAck: m.forget}[loss])
}
