package task

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

var (
	errDown  = errors.New("the dependency is down")
	errAside = errors.New("a tuple is set aside")
)

func TestOnlyFailuresInARowThatAreEvidenceOpenTheCircuit(t *testing.T) {
	four := slices.Repeat([]error{errDown}, tripAfter-1)
	for name, test := range map[string]struct {
		outcomes []error
		closed   bool
	}{
		"too few":                  {four, true},
		"enough":                   {slices.Concat(four, []error{errDown}), false},
		"a success between":        {slices.Concat(four, []error{nil}, four), true},
		"no evidence":              {slices.Concat(four, []error{errNoEvidence, errNoEvidence}), true},
		"no evidence and one more": {slices.Concat(four, []error{errNoEvidence, errDown}), false},
	} {
		c := newCircuit("bolt", func(string, ...any) {})
		for _, outcome := range test.outcomes {
			c.allow(false)(outcome)
		}
		if c.closed() != test.closed || (c.allow(false) != nil) != test.closed {
			t.Errorf("%s: closed is %v, want %v", name, c.closed(), test.closed)
		}
	}
}

func TestProbesComeEverMoreSlowlyUntilOneSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCircuit("bolt", func(string, ...any) {})
		for outage := range uint64(2) {
			for range tripAfter {
				c.allow(false)(errDown)
			}
			var pauses []time.Duration
			for _, outcome := range append(slices.Repeat([]error{errDown}, 11), nil) {
				early, next := c.probe(time.Now())
				pauses = append(pauses, time.Until(next)/time.Millisecond)
				time.Sleep(time.Until(next))
				turn, _ := c.probe(time.Now())
				if again, _ := c.probe(time.Now()); early || !turn || again {
					t.Fatalf("the turn came early %v, on time %v, and twice %v", early, turn, again)
				}
				c.allow(true)(outcome)
			}
			if want := []time.Duration{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1000, 1000}; !slices.Equal(pauses, want) {
				t.Errorf("the pauses were %d ms, want %d", pauses, want)
			}
			if !c.closed() || c.succeeded() != outage+1 {
				t.Fatalf("after a probe has succeeded, closed is %v with %d successes", c.closed(), c.succeeded())
			}
		}
	})
}

// Two circuits hear the same calls, but one hears no success that comes while it is calm.
func TestASuccessWhileTheCircuitIsCalmChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		all, sparing := newCircuit("bolt", func(string, ...any) {}), newCircuit("bolt", func(string, ...any) {})
		var marks [][2]uint64
		events := rapid.SampledFrom([]error{nil, nil, errDown, errDown, errDown, errNoEvidence, errAside})
		for _, event := range rapid.SliceOfN(events, 20, 60).Draw(t, "events") {
			switch {
			case errors.Is(event, errAside):
				marks = append(marks, [2]uint64{all.awaitSuccess(), sparing.awaitSuccess()})
			case !all.closed():
			case event == nil && sparing.calmSince(sparing.calm.Load()):
				all.allow(false)(nil)
			default:
				all.allow(false)(event)
				sparing.allow(false)(event)
			}
			if all.closed() != sparing.closed() {
				t.Fatalf("closed is %v, want %v", sparing.closed(), all.closed())
			}
			for _, mark := range marks {
				if got, want := sparing.succeeded() != mark[1], all.succeeded() != mark[0]; got != want {
					t.Fatalf("a success since a tuple was set aside: got %v, want %v", got, want)
				}
			}
		}
	})
}

func TestASuccessFromBeforeAnOutageDoesNotCalmTheCircuit(t *testing.T) {
	c := newCircuit("bolt", func(string, ...any) {})
	c.allow(false)(nil)
	spell, slow := c.calm.Load(), c.allow(false)
	if !c.calmSince(spell) {
		t.Fatal("a success has not calmed the circuit")
	}
	for range tripAfter {
		c.allow(false)(errDown)
	}
	slow(nil)
	if c.calmSince(spell) || c.calmSince(c.calm.Load()) {
		t.Error("the circuit is calm although its breaker is open")
	}
}
