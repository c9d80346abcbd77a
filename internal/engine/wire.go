package engine

import (
	"context"

	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/progress"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/turns"
	"github.com/holdfast/holdfast/internal/wake"
)

// The topics of the notes between workers. Answers have the topic after that of questions.
const (
	reportTopic group.Topic = iota + 1
	floorsTopic
	questionTopic
)

// shells is the parts of a run that [Run] calls. None of them knows this type.
type shells struct {
	entry      *entry
	membership *membership
	starter    *starter
	routing    *routing
	mover      *mover
	reporter   *reporter
	floors     *floorExchange
	flusher    *flusher
	finisher   *finisher
	stopper    *stopper
}

// wiring is what the shells are made from. It is dropped once they are.
type wiring struct {
	config     Config
	components *components
	store      runStore
	group      *group.Group
	peers      *peers
	reports    *group.Board[report]
	applied    *appliedView
	holdings   *holdings
	links      *links
	responder  *responder

	losses    *losses
	probation *probationer
	departure *departure
}

// connect subscribes to the group's traffic, and makes the shells.
func (r *Run) connect(ctx context.Context, about workerFacts) error {
	c := r.components
	// The group may call links and responder at once. They wait, or do nothing, until the rest is there.
	w := &wiring{
		config:     r.config,
		components: c,
		store:      newRunStore(r.store, c.Name, c.runName()),
		applied:    newAppliedView(),
		holdings:   newHoldings(),
		responder:  &responder{life: r.life, worker: r.worker},
	}
	w.links = &links{components: c, applied: w.applied, opened: make(chan struct{})}
	config := group.Config{
		Groups:      r.store.Groups(),
		Topology:    c.Name,
		Run:         w.store.own.Name,
		Lease:       r.config.Lease,
		Worker:      r.worker,
		Reconnected: w.responder.reconnected,
		Accept:      w.links.accept,
	}
	if r.config.Faults != nil {
		config.Copies = r.config.Faults.Copies
	}
	var err error
	w.group, err = group.Connect(ctx, config)
	if err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, w.group.Close)
	w.reports = group.NewBoard[report](w.group, reportTopic)
	w.peers = group.NewService(w.group, questionTopic, w.responder.answer)

	r.shells = new(shells)
	r.wireStart(w)
	r.wireViews(w)
	r.wireAdmin(w, about)
	r.wireEnd(w)
	if w.store.shared {
		w.links.open(r.worker, w.group)
	}
	r.openSources(w)
	return nil
}

// wireStart makes the shells that get a worker into its group.
func (r *Run) wireStart(w *wiring) {
	s := r.shells
	topology := w.components.describe()
	s.entry = newEntry(w.store, r.worker)
	s.membership = &membership{
		group: w.group, components: w.components, worker: r.worker, life: r.life, topology: topology,
		self: w.components.declare(w.group.Self, r.worker.Name, w.config.MaxWorkers), partsChanged: wake.NewSignal(),
	}
	s.starter = &starter{
		group: w.group, components: w.components, worker: r.worker, store: w.store, entry: s.entry, topology: topology,
		fresh: w.config.Fresh, acceptedLosses: w.config.AcceptedLosses,
	}
}

// wireViews makes the shells that follow the group's views and reports.
func (r *Run) wireViews(w *wiring) {
	s := r.shells
	c := w.components
	w.losses = &losses{
		group: w.group, peers: w.peers, components: c, worker: r.worker, life: r.life, entry: s.entry,
		timeout: w.config.DrainTimeout,
	}
	w.probation = &probationer{
		group: w.group, peers: w.peers, reports: w.reports, components: c, worker: r.worker, holdings: w.holdings,
		entry: s.entry, orders: source.NewProbation(), tracker: turns.Tracker{Self: w.group.Self, Timeout: w.config.Timeout},
	}
	if w.store.shared {
		w.probation.tracker.VerdictDelay = verdictDelay
	}
	s.floors = &floorExchange{
		board: group.NewBoard[progress.FloorNotes](w.group, floorsTopic), peers: w.peers, components: c,
		holdings: w.holdings, applied: w.applied, view: new(group.View), all: progress.NewFloors(c.names(), c.feedsState),
	}
	s.routing = &routing{
		group: w.group, components: c, worker: r.worker, applied: w.applied, links: w.links,
		probation: w.probation, losses: w.losses, floors: s.floors,
	}
	s.mover = &mover{
		group: w.group, components: c, worker: r.worker, life: r.life, holdings: w.holdings, sets: c.sets(),
		routing: s.routing, membership: s.membership, losses: w.losses, shared: w.store.shared,
		drainTime: share(w.config.DrainTimeout, handOverShare), slots: make(chan struct{}, claimsAtOnce),
	}
	s.reporter = &reporter{
		board: w.reports, components: c, worker: r.worker, life: r.life, holdings: w.holdings, applied: w.applied,
		probation: w.probation, due: wake.NewSignal(),
	}
	s.flusher = &flusher{graph: c.Graph, peers: w.peers, shared: w.store.shared}
}

// wireAdmin makes the shells that answer operators and other workers.
func (r *Run) wireAdmin(w *wiring, about workerFacts) {
	s := r.shells
	r.monitor = &monitor{
		about: about, group: w.group, peers: w.peers, components: w.components, worker: r.worker, life: r.life,
		store: w.store, holdings: w.holdings, routing: s.routing, probation: w.probation.orders,
	}
	r.deadLetters = &deadLetters{
		peers: w.peers, components: w.components, worker: r.worker, store: w.store, applied: w.applied,
		topology: s.starter.topology,
	}
	r.finder = &finder{
		peers: w.peers, components: w.components, worker: r.worker, letters: r.deadLetters, started: about.started,
	}
	w.responder.monitor = r.monitor
	w.responder.finder = r.finder
	w.responder.letters = r.deadLetters
	w.responder.flusher = s.flusher
	w.responder.losses = w.losses
	w.responder.floors = s.floors
}

// wireEnd makes the shells that bring a run to its end.
func (r *Run) wireEnd(w *wiring) {
	s := r.shells
	s.finisher = &finisher{
		group: w.group, reports: w.reports, components: w.components, holdings: w.holdings, entry: s.entry,
		reporter: s.reporter, letters: r.deadLetters, tolerated: w.config.DeadLetters,
	}
	w.departure = &departure{
		group: w.group, reports: w.reports, components: w.components, worker: r.worker, holdings: w.holdings,
		losses: w.losses, atRisk: w.store.atRisk(),
	}
	s.stopper = &stopper{
		components: w.components, worker: r.worker, life: r.life, store: w.store, entry: s.entry, holdings: w.holdings,
		membership: s.membership, departure: w.departure, routing: s.routing, floors: s.floors, timeout: w.config.DrainTimeout,
	}
}

// openSources tells the sources and the states where they are stored, and whom to tell of what happens there.
func (r *Run) openSources(w *wiring) {
	c := w.components
	config := source.Config{
		Store:        w.group.Guard(w.store.store),
		Topology:     c.Name,
		Run:          w.store.own.Name,
		Policy:       w.config.Policy.WithDefaults(c.bounded()),
		MaxMessages:  int64(w.config.MaxMessages),
		MaxBytes:     int64(w.config.MaxBytes),
		ReplayAll:    w.config.ReplayAll,
		FeedsState:   c.feedsState,
		PartsChanged: r.shells.membership.partsChanged.Raise,
		Probation:    w.probation.orders,
		AwaitCalm:    w.probation.awaitCalm,
		AtRisk:       w.store.atRisk(),
		Revised:      w.departure.noteWrite,
		RolledBack:   w.losses.noteRollback,
		Lost:         w.losses.noteLoss,
	}
	if w.store.shared {
		config.Fenced = r.shells.mover.noteFenced
	}
	for _, s := range c.sources {
		s.Open(r.worker, config)
	}
	w.responder.replays = &replayNotes{self: w.group.Self, peers: w.peers, components: c}
	for _, b := range c.states {
		b.Open(config, w.responder.replays.askOthers(b.Name()))
	}
}
