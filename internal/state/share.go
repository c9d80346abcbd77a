package state

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/internal/state/table"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/tuple"
)

// Host is the task that runs a share.
type Host interface {
	// Call runs the user's code under the timeout, and returns its panic as an error.
	Call(func(context.Context) error) error
	// Block runs a wait that is not the handler's doing.
	Block(wait func())
	// Failed reports the failure of a call that has no tuple.
	Failed(warning string, err error)
}

// Share is the partitions of one task, to whose goroutine it belongs. For each batch the task calls
// Begin, Apply and Hold. Between batches it calls Rest, and at the end Quiesce.
type Share struct {
	// Wake is raised when Rest has something to do.
	Wake wake.Signal

	tuples  applier
	visits  visitor
	cache   cache
	commits committer
	chores  chores
	replays replays
	talks   talks

	// The parts above have these in common.
	signals  *signals
	health   health
	held     holdings
	call     call
	gathered gathered

	orders  orders
	figures figures
	// hurry says that the next commit must not wait, and quiet that there are no more timers or chores.
	hurry, quiet bool

	_ cpu.CacheLinePad
}

func newShare(env *env, signals *signals, ask func(applied.Question)) *Share {
	s := &Share{Wake: wake.NewSignal(), signals: signals}
	s.health = health{env: env}
	s.held = holdings{byIndex: make([]*owned, env.settings.Partitions), tasks: env.tasks, wake: s.Wake}
	s.held.onChange = s.talks.holdingsChanged
	s.talks = talks{share: s, gate: applied.NewGate(env.settings.Partitions), post: ask}
	s.replays = replays{env: env, signals: signals, held: &s.held, talks: &s.talks}
	s.gathered = gathered{tasks: env.tasks}
	s.call = call{env: env, gathered: &s.gathered, traces: map[*table.Entry][]batch.Trace{}}
	s.chores = chores{signals: signals, held: &s.held, onTrim: s.replays.trimmed}
	s.cache = cache{env: env, health: &s.health, call: &s.call, held: &s.held, gathered: &s.gathered}
	s.tuples = applier{call: &s.call, cache: &s.cache, gathered: &s.gathered, replays: &s.replays}
	s.tuples.atLeastOnce = env.settings.AtLeastOnce
	s.tuples.located = locator{call: &s.call, held: &s.held, cache: &s.cache}
	s.commits = committer{
		env: env, signals: signals, health: &s.health, call: &s.call, held: &s.held, cache: &s.cache,
		gathered: &s.gathered, onEnd: s.committed, fenced: map[int][]journal.Copy{},
	}
	s.visits = visitor{
		env: env, health: &s.health, call: &s.call, held: &s.held, cache: &s.cache,
		gathered: &s.gathered, commits: &s.commits,
	}
	return s
}

// Attach gives the share its task and its logic, before the state is opened. Identity is as in [core.State].
func (s *Share) Attach(host Host, logic core.Logic, identity func(value any) uint64) {
	s.tuples.logic = logic
	s.tuples.located.logic = logic
	s.replays.identity = identity
	s.cache.host = host
	s.cache.logic = logic
	s.cache.upkeep = logic.Upkeep()
	s.visits.host = host
}

// Begin comes before a batch of tuples. It finds their cells, and reads those that are only in the store.
func (s *Share) Begin(b *batch.Batch, from *worker.Provenances) {
	s.obey()
	s.replays.begin(b, from)
	s.call.tick()
	s.tuples.begin(b, from)
}

// Apply applies tuples of the batch as a [loop.Func] does, but for repeats. A tuple that
// fails or panics leaves nothing behind. The trace is nil unless the first tuple has one.
func (s *Share) Apply(tuples *loop.State, trace *batch.Trace) error {
	return s.tuples.applyAll(tuples, trace)
}

// Hold keeps acks until the commit that covers their tuples.
func (s *Share) Hold(acks []tuple.Anchor) { s.commits.acks.add(acks) }

// Census calls found for each tree that has an ack held. Any goroutine may call it.
func (s *Share) Census(found func(tuple.Root)) { s.commits.acks.census(found) }

// Full reports whether the share must wait before it takes more tuples: for a commit, for its
// outboxes to drain, for the store to sync, or for a partition whose tuples are piling up.
func (s *Share) Full() bool {
	return s.gathered.full() || s.held.congested() || !s.quiet && s.held.tailsAreFull() || s.signals.jammed.Load()
}

// Hurry makes the next commit go out as soon as it can.
func (s *Share) Hurry() { s.hurry = true }

// Rest is called between batches. Unless a commit is under way, it does the chores and fires the
// timers, and starts the next commit. It returns when it must be called again, or zero if Wake will tell.
func (s *Share) Rest() time.Time {
	s.obey()
	next := s.tend()
	if again := s.talks.ask(); next.IsZero() || !again.IsZero() && again.Before(next) {
		return again
	}
	return next
}

func (s *Share) tend() time.Time {
	if !s.commits.idle() || s.health.broken {
		return time.Time{}
	}
	s.talks.beforeCommit()
	now := s.call.tick()
	if !s.hurry && s.commits.pausing(now) {
		return s.commits.notBefore.Std()
	}
	s.hurry = false
	if s.quiet {
		s.commits.start()
		return time.Time{}
	}

	next := min(s.chores.trim(now), s.chores.probe(now))
	s.visits.preload()
	next = min(next, s.visits.tickIfDue())
	next = min(next, s.cache.warm(), s.cache.evict())
	next = min(next, s.chores.syncTails(s.call.Now))
	s.visits.fireAll(s.signals.mark.Load())
	underWay := s.commits.start()
	if underWay {
		return time.Time{}
	}
	return min(next, s.visits.nextAlarm()).Std()
}

// End gives every cell its end of input.
func (s *Share) End() error {
	s.obey()
	return s.visits.end()
}

// Quiesce commits what there is, and ends the timers and the chores.
func (s *Share) Quiesce() {
	s.obey()
	s.commits.await()
	if !s.quiet && !s.health.broken {
		s.call.tick()
		s.visits.fireAll(s.signals.mark.Load())
	}
	s.quiet = true
	s.commits.flush()
}

// PassivateAll is called when the task ends.
func (s *Share) PassivateAll() {
	for e := range s.cache.memory.Entries() {
		s.cache.passivate(e)
	}
}

// close makes the last writes once the task has ended, unless it was cut short.
func (s *Share) close(ctx context.Context) error {
	s.commits.await()
	if s.health.broken || !s.quiet {
		return nil
	}
	floors := s.signals.floors.Load()
	for _, p := range s.held.list {
		p.Record.Trim(floors)
		for !p.Record.Swept() {
			p.Record.Sweep()
		}
		p.Leave()
	}
	s.replays.trimmed(floors)
	s.publish()
	s.held.probe()
	return s.commits.flushLast(ctx)
}

// order has the task do something between two batches. Any goroutine may call it.
func (s *Share) order(do func()) {
	s.orders.add(do)
	s.Wake.Raise()
}

func (s *Share) obey() {
	waiting := s.orders.take()
	for _, do := range waiting {
		do()
	}
	if len(waiting) > 0 {
		s.publish()
	}
}

func (s *Share) install(p *owned) {
	s.call.Now = max(s.call.tick(), p.WrittenAt())
	s.held.add(p)
	p.Cells.Attach(&s.cache.memory, s.cache.upkeep.Shape)
}

func (s *Share) committed(succeeded bool) {
	s.talks.afterCommit(succeeded)
	s.publish()
}

func (s *Share) publish() {
	f := status.State{Duplicates: s.replays.repeats, Differing: s.replays.differing, Commits: s.commits.count}
	for _, p := range s.held.list {
		f.Cells += p.Cells.Log.Head().Cells
		f.Timers += p.Cells.Log.Head().Timers
		f.InMemory += p.Cells.Pages.InMemory()
		f.Recorded += int64(p.Record.Tuples())
	}
	s.figures.store(f)
}

// figures is a share's part of the status. It is safe for concurrent use.
type figures struct {
	mu    sync.Mutex
	value status.State
}

func (f *figures) store(value status.State) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.value = value
}

func (f *figures) load() status.State {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.value
}
