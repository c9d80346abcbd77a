package scenario

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/bench/internal/oracle"
	"github.com/holdfast/holdfast/bench/internal/subject"
)

const (
	// headStart lets the worker start before the first message is due.
	headStart = 300 * time.Millisecond
	// patience is how long a run may take to heal, and then to settle.
	patience  = time.Minute
	pollEvery = 5 * time.Millisecond
)

var errUnsettled = errors.New("the run did not heal and settle in time")

// Settings say how to run a scenario.
type Settings struct {
	Seed   uint64
	Length time.Duration
	// Rate is the steady load, in messages a second.
	Rate float64
	// Subject is the command that runs [subject.Run].
	Subject []string
	// Watch, if set, is shown the result so far, at each step of the timeline.
	Watch func(Result)
}

// run is a scenario that is running.
type run struct {
	Settings
	kills  bool // whether a fault kills the worker
	ctx    context.Context
	rig    rig
	worker worker
	orders subject.Orders

	mu       sync.Mutex
	oracle   oracle.Oracle
	timeline *oracle.Timeline
	died     map[uint64]bool
	result   Result
}

// Run runs a scenario. An error means that it could not be run, and a failure
// of the engine is in the result.
func (s Scenario) Run(ctx context.Context, settings Settings) (Result, error) {
	random := rand.New(rand.NewPCG(settings.Seed, 0))
	episodes := s.draw(random, settings.Length)
	r := &run{Settings: settings, timeline: oracle.NewTimeline(), died: map[uint64]bool{}}
	r.worker.run = r
	defer r.rig.close()
	if err := r.prepare(s, episodes, random); err != nil {
		return Result{}, err
	}

	running, abandon := context.WithCancel(ctx)
	defer abandon()
	var group *errgroup.Group
	group, r.ctx = errgroup.WithContext(running)
	group.Go(func() error {
		defer abandon()
		return r.worker.supervise(r.ctx)
	})
	group.Go(func() error { return r.play(episodes) })
	group.Go(func() error { r.sample(); return nil })
	err := group.Wait()
	if ctx.Err() != nil {
		return Result{}, ctx.Err()
	}
	return r.judge(s, err), nil
}

func (r *run) prepare(s Scenario, episodes []episode, random *rand.Rand) error {
	needs := anyStore
	r.orders = subject.Orders{Rate: r.Rate, NoReplay: s.expect == someLost}
	for _, e := range episodes {
		needs, r.kills = max(needs, e.needs), r.kills || e.restartsWorker
		for i := range e.poison {
			message := r.orders.DueBy(e.from+(e.until-e.from)*time.Duration(i)/time.Duration(e.poison)) + random.Uint64N(oracle.Sources)
			if e.restartsWorker {
				r.orders.Killers = append(r.orders.Killers, message)
			} else {
				r.orders.Poison = append(r.orders.Poison, message)
			}
		}
	}
	slices.Sort(r.orders.Poison)
	if needs == anyStore && len(episodes) > 1 && (s.expect == flatUsage || random.IntN(2) == 0) {
		needs = singleRedis
	}
	err := r.rig.start(needs, r.kills)
	r.orders.Store, r.orders.Start = r.rig.address, time.Now().Add(headStart)
	r.result = newResult(s, r.Settings, r.rig.about)
	return err
}

func (r *run) now() time.Duration { return time.Since(r.orders.Start) }

func (r *run) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// play injects the episodes, lets the load go on after them, and waits for all to settle.
func (r *run) play(episodes []episode) error {
	var group errgroup.Group
	for _, e := range episodes {
		group.Go(func() error { return r.inject(e) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	r.locked(func() { r.result.During = r.timeline.EndPhase(r.now()) })

	end := max(r.Length, r.now()+min(r.Length*3/10, 3*time.Second))
	r.worker.change(func(w *worker) { w.until = r.orders.DueBy(end) })
	r.sleepUntil(end)
	err := r.await(func() bool { return r.timeline.Gauges[oracle.Unsent]+r.timeline.Gauges[oracle.Pending] == 0 })
	r.locked(func() { r.result.After = r.timeline.EndPhase(r.now()) })
	if err != nil {
		return err
	}
	r.worker.change(func(w *worker) { w.ending = true })
	if !r.sleepUntil(r.now() + patience) {
		return nil // the worker has ended
	}
	return errUnsettled
}

func (r *run) inject(e episode) error {
	if !r.sleepUntil(e.from) {
		return nil
	}
	var window int
	r.locked(func() {
		if window = len(r.result.Faults); window == 0 {
			r.result.Before = r.timeline.EndPhase(r.now())
		}
		r.result.Faults = append(r.result.Faults, Window{Name: e.name, From: r.now().Milliseconds()})
	})
	defer r.locked(func() { r.result.Faults[window].Until = r.now().Milliseconds() })
	ctx, cancel := context.WithDeadline(r.ctx, r.orders.Start.Add(e.until))
	defer cancel()
	return e.inject(ctx, r)
}

// sleepUntil reports whether the run is still going.
func (r *run) sleepUntil(t time.Duration) bool {
	select {
	case <-time.After(t - r.now()):
		return true
	case <-r.ctx.Done():
		return false
	}
}

// await polls until a condition on the run's records holds.
func (r *run) await(done func() bool) error {
	return r.awaitOutside(func() (ok bool) {
		r.locked(func() { ok = done() })
		return ok
	})
}

func (r *run) awaitOutside(done func() bool) error {
	for deadline := r.now() + patience; !done(); {
		if !r.sleepUntil(r.now()+pollEvery) || r.now() > deadline {
			return errUnsettled
		}
	}
	return nil
}

// note takes in events from the worker.
func (r *run) note(events []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	r.timeline.Advance(now)
	for ; len(events) > 0; events = events[oracle.EventBytes:] {
		switch e := oracle.Decode(events); {
		case e.Kind == oracle.Gauge:
			r.timeline.Gauges[e.Part] = e.Value
		case e.Kind == oracle.Died:
			r.died[e.Value] = true
		case r.oracle.Note(e):
			r.timeline.Complete(now - r.orders.Due(e.Value))
		}
	}
}

// sample keeps the timeline going while no events come, and shows it.
func (r *run) sample() {
	for r.sleepUntil(r.now() + oracle.Step) {
		entries, counted := r.rig.entries(r.ctx)
		var soFar Result
		r.locked(func() {
			if r.timeline.Advance(r.now()); counted {
				r.timeline.Gauges[oracle.StoredEntries] = entries
			}
			soFar = r.result
			soFar.Points, soFar.Faults = r.timeline.Points, slices.Clone(soFar.Faults)
		})
		if r.Watch != nil {
			r.Watch(soFar)
		}
	}
}
