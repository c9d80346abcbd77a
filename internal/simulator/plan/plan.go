// Package plan draws what one simulation does from a seed: a topology, its input, its workers and their faults.
//
// It is pure, and knows nothing of the engine. The simulator wires a real topology
// from a [Plan], and the model works out from the same plan what must come of it.
package plan

import (
	"math/rand/v2"
	"time"
)

const (
	// faultsWithin is the time in which faults begin, and over which the input of most plans arrives.
	faultsWithin = 8 * time.Second
	// backlog is an input that is all there at the start, and so enters the topology in large segments.
	backlog = 0
	// longInput goes on well after the faults, which shows whether the group works as before.
	longInput = 36 * time.Second
)

// MaxWorkers is the size of the largest group.
const MaxWorkers = 5

// Plan is all that a seed fixes.
type Plan struct {
	Seed  uint64
	Theme Theme
	// InputLasts is the time over which the input arrives.
	InputLasts time.Duration
	// Bounded runs finish by themselves. The others are stopped once they are at rest.
	Bounded bool
	// Timed spouts have event time.
	Timed bool
	// Keys is how many different keys ordinary tuples have.
	Keys int
	// Nodes has the spouts, and then each bolt after the nodes that it reads.
	Nodes   []Node
	Poisons []Poison
	// Workers has those that run from the start, and then those that a fault lets join.
	Workers  []Worker
	Settings Settings
	Faults   []Fault
}

// Worker is one place in the group. When its process ends, another is started there.
type Worker struct {
	// Joins says that the worker waits for a [Join] fault.
	Joins bool
	// Components, if set, are the only nodes that the worker runs.
	Components []int
}

// Settings are those of every worker.
type Settings struct {
	Lease, Timeout time.Duration
	MaxPending     int
	// MaxActive, if set, keeps further workers on standby.
	MaxActive int
	// RoundTrip is the longest time that a call to a healthy store takes.
	RoundTrip time.Duration
}

// Draw returns the plan of a seed.
func Draw(seed uint64) *Plan {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	p := &Plan{
		Seed:       seed,
		Theme:      drawTheme(d),
		InputLasts: faultsWithin,
		Bounded:    d.chance(0.45),
		Timed:      d.chance(0.4),
		Keys:       pick(d, 3, 8, 40),
		Settings: Settings{
			Lease:      pick(d, 2*time.Second, 5*time.Second),
			Timeout:    pick(d, 3*time.Second, 10*time.Second),
			MaxPending: pick(d, 4, 32, 1<<18, 1<<18),
			MaxActive:  pick(d, 0, 0, 0, 0, 0, 0, 1, 2),
			RoundTrip:  pick(d, 0, time.Millisecond, 10*time.Millisecond),
		},
	}
	if p.Theme == Crashes {
		p.InputLasts = pick(d, longInput, faultsWithin, backlog)
	}
	if p.Theme == Trials {
		p.InputLasts = backlog
		p.Settings.MaxPending = 1 << 18
	}
	if p.Theme == Floods {
		p.Settings.MaxPending = 1 << 18
	}
	if p.Theme == Retries {
		// With less room, partitions would wait for each other for as long as a drain may take.
		p.Settings.MaxPending = max(p.Settings.MaxPending, 32)
	}
	p.drawTopology(d)
	p.drawWorkers(d)
	p.drawFaults(d)
	return p
}

func (p *Plan) drawWorkers(d dice) {
	count := pick(d, 1, 2, 2, 3, 3, 4, MaxWorkers)
	if p.Theme == Retries {
		count = d.between(1, 2) // A hand-over then moves half of all partitions.
	}
	if p.Theme == Trials {
		count = 1 // Only the partitions of one worker wait for each other's trials.
	}
	if p.Has(Collect) {
		count = 1 // A result that is gathered in memory cannot be shared.
	}
	p.Workers = make([]Worker, count)
	if p.Settings.MaxActive > 0 {
		return
	}
	// The first worker runs everything, so that every node always has a worker.
	for i := 1; i < count; i++ {
		if d.chance(0.15) {
			p.Workers[i].Components = p.drawComponents(d)
		}
	}
}

func (p *Plan) drawComponents(d dice) []int {
	nodes := d.Perm(len(p.Nodes))
	return nodes[:d.between(1, len(nodes))]
}

// dice makes the random choices of a plan.
type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool { return d.Float64() < p }

// between returns a number from lo to hi, which are both included.
func (d dice) between(lo, hi int) int { return lo + d.IntN(hi-lo+1) }

// upTo returns a whole number of milliseconds that is at most limit.
func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(limit.Milliseconds()+1)) * time.Millisecond
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
