package group

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/liveness"
	"github.com/holdfast/holdfast/internal/outage"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/transport"
)

// Config describes a worker's place in a group.
type Config struct {
	// Groups is nil for a group of one.
	Groups        replay.Groups
	Topology, Run string
	// Lease is how long a member may be silent.
	Lease  time.Duration
	Worker *worker.Worker
	// Reconnected hears that the server is back after an outage, in which it may have lost writes. It must not block.
	Reconnected func()
	// Accept and Copies are for the hub.
	Accept func(in *transport.Inlet, name string) transport.Receiver
	Copies func() int
}

// Group is one worker's end of a group. It is safe for concurrent use.
type Group struct {
	Self ID
	// Hub is nil in a group of one.
	Hub *transport.Hub

	latest    *latestView
	registrar *registrar
	notes     *notes
	// beatNow cuts the pause before the next heartbeat short.
	beatNow wake.Signal
	// evictor, standing and stopBeating are nil in a group of one.
	evictor     *evictor
	standing    *standing
	stopBeating context.CancelFunc
}

// Connect subscribes to the group's traffic, reads its view, and evicts the members that
// are gone. The worker is not a member until it adds itself.
func Connect(ctx context.Context, config Config) (*Group, error) {
	g := &Group{Self: ID(rand.Uint64() | 1), latest: &latestView{view: new(View)}, beatNow: wake.NewSignal()}
	g.registrar = newRegistrar(g.Self, config.Lease, g.latest)
	g.notes = &notes{self: g.Self, latest: g.latest, viewChanged: g.Refresh, listeners: map[Topic]listener{}}
	if config.Groups == nil {
		return g, nil
	}
	wire := config.Groups.Wire(config.Topology, config.Run)
	if err := g.subscribe(ctx, config, wire); err != nil {
		return nil, fmt.Errorf("subscribing to the frames for this worker: %w", err)
	}
	g.registrar.registry = config.Groups.Registry(config.Topology, config.Run)
	g.registrar.fatal = config.Worker.Fatal
	g.registrar.renew = g.Hub.Renew
	g.registrar.changed = g.announce

	presence := presenceOn(wire, config.Lease)
	g.evictor = &evictor{lease: config.Lease, registrar: g.registrar, presence: presence, nudge: g.notes.nudge, log: config.Worker.Log}
	if err := outlast(ctx, func() error { return g.evictor.prepareToJoin(ctx) }); err != nil {
		g.Hub.Close()
		return nil, err
	}
	g.standing = newStanding(g.Self, config.Lease, g.latest, g.Hub.Session, presence)
	g.startBeating(ctx, config)
	return g, nil
}

func (g *Group) subscribe(ctx context.Context, config Config, wire replay.Wire) error {
	hubConfig := transport.HubConfig{
		Wire:         wire,
		Group:        url.QueryEscape(config.Topology) + ":" + config.Run,
		Self:         g.Self,
		Note:         g.notes.hear,
		Accept:       config.Accept,
		Resubscribed: g.Refresh,
		Copies:       config.Copies,
	}
	err := outlast(ctx, func() (err error) {
		g.Hub, err = transport.NewHub(ctx, hubConfig)
		return err
	})
	g.notes.hub = g.Hub
	return err
}

func (g *Group) startBeating(ctx context.Context, config Config) {
	h := &heartbeat{
		latest:      g.latest,
		registrar:   g.registrar,
		standing:    g.standing,
		evictor:     g.evictor,
		observer:    liveness.NewObserver(config.Lease, g.Hub.Session(), time.Now()),
		session:     g.Hub.Session,
		beatNow:     g.beatNow,
		reconnected: config.Reconnected,
		afterBeat:   g.notes.repeat,
	}
	ctx, g.stopBeating = context.WithCancel(context.WithoutCancel(ctx))
	go h.run(ctx)
}

// outlast repeats a call through a short outage.
func outlast(ctx context.Context, call func() error) error {
	return outage.Outlast(ctx, func(err error) bool { return errors.Is(err, replay.ErrRefused) }, call)
}

// Close ends the heartbeats and the subscription. To the others, a member that has not left has crashed.
func (g *Group) Close() {
	if g.Hub == nil {
		return
	}
	g.stopBeating()
	g.Hub.Close()
	g.registrar.awaitIdle(liveness.BeatEvery) // so that a heartbeat is not using the store when that is closed
}

// View returns the latest view, and a channel that is closed when there is a later one.
func (g *Group) View() (*View, <-chan struct{}) { return g.latest.watch() }

// Refresh has the view read again soon.
func (g *Group) Refresh() { g.beatNow.Raise() }

// Sync reads the view again now.
func (g *Group) Sync(ctx context.Context) error {
	if g.Hub == nil {
		return nil
	}
	_, err := g.registrar.beat(ctx)
	return err
}

// Update changes the view, unless change returns an error. It may call change more than once, and
// outlasts a short outage.
func (g *Group) Update(ctx context.Context, change func(*View) error) error {
	var refusal error
	err := outlast(ctx, func() error {
		// A change to a view that the server has rolled back could take the
		// place of a later one that another member is about to put back.
		if g.Hub != nil && errors.Is(g.standing.await(ctx), errUnsure) {
			return errUnsure
		}
		return g.update(ctx, func(v *View, _ time.Time) bool {
			refusal = change(v)
			return refusal == nil
		})
	})
	return errors.Join(err, refusal)
}

// update prepares to join once more if the change would found a group too soon after a restart of the server.
func (g *Group) update(ctx context.Context, change func(*View, time.Time) bool) error {
	for {
		err := g.registrar.update(ctx, change)
		if !errors.Is(err, errTooSoon) {
			return err
		}
		if err := g.evictor.prepareToJoin(ctx); err != nil {
			return err
		}
	}
}

// Guard returns a store whose writes count only while this worker is sure that it is a member.
func (g *Group) Guard(store replay.Store) replay.Store {
	if g.Hub == nil {
		return store
	}
	return guardedStore{store, g.standing}
}

// announce saves the others the wait for their next heartbeat.
func (g *Group) announce(before, next *View) {
	ids := slices.Concat(before.others(g.Self), next.others(g.Self))
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		g.notes.nudge(id)
	}
}
