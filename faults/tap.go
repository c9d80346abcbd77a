package faults

import (
	"context"
	"fmt"
	"math"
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
	// spared is how many calls come before the next that chance strikes.
	spared int
}

func (a attachment) Tap(bolt string, task int) core.Tap {
	t := &tap{injector: a.Injector, bolt: bolt}
	t.random.Seed(a.seed, xxh3.HashString(bolt)+uint64(task))
	return t
}

func (t *tap) faults() *mix {
	if s := t.injector.spec.Load(); s != t.spec {
		t.spec = s
		t.current = s.at(t.bolt)
		t.drawGap()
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
	if t.spared > 0 {
		t.spared--
	} else if err := t.strike(ctx, m, info); err != nil {
		return err
	}
	for i := 0; m.poison > 0 && i < tuples; i++ {
		// Not by the seed, so that a message stays poison through a restart.
		if below(xxh3.HashString(info(i).MessageID), m.poison) {
			return errPoison
		}
	}
	return nil
}

// chance returns the share of calls that an error, a flaky one, a panic or a hang strikes.
func (m *mix) chance() float64 { return 1 - (1-m.err)*(1-m.flaky)*(1-m.panics)*(1-m.hang) }

// uniform returns a random number from 0 up to 1.
func (t *tap) uniform() float64 { return float64(t.random.Uint64()>>11) / (1 << 53) }

// drawGap draws how many calls are spared, which has a geometric distribution.
func (t *tap) drawGap() {
	t.spared = math.MaxInt32
	if m := t.current; m != nil && m.chance() > 0 {
		t.spared = int(min(math.Log1p(-t.uniform())/math.Log1p(-m.chance()), math.MaxInt32))
	}
}

// strike chooses the fault of a call that chance has struck.
func (t *tap) strike(ctx context.Context, m *mix, info func(int) tuple.Info) error {
	t.drawGap()
	drawn := t.uniform() * m.chance()
	switch {
	case m.chance() == 0:
		return nil
	case drawn < m.err:
		return ErrInjected
	case drawn < 1-(1-m.err)*(1-m.flaky):
		if info(0).Attempt > 1 {
			return nil
		}
		return ErrInjected
	case drawn < 1-(1-m.err)*(1-m.flaky)*(1-m.panics):
		panic(ErrInjected)
	}
	<-ctx.Done()
	return ErrInjected
}

func (t *tap) Spared(limit int) int {
	if m := t.faults(); m != nil && (m.slow > 0 || m.poison > 0) {
		return 0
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
