package group

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/liveness"
	"github.com/holdfast/holdfast/replay"
)

const (
	callTimeout = time.Second
	// unknownToken is the token of no view, so a heartbeat that has it is sent the current one.
	unknownToken = "unknown"
)

// errTooSoon refuses the founding of a group on a server that may have lost another.
var errTooSoon = errors.New("the store has only just restarted, and may have lost a group that is still running")

// registrar makes a worker's calls to the registry, one at a time, and keeps the latest view. It is safe for concurrent use.
type registrar struct {
	self   ID
	lease  time.Duration
	latest *latestView

	// In a group of one, the registry and the functions are nil.
	registry replay.Registry
	// fatal hears of a view that cannot be read, and changed that the registry has taken a proposal. Neither may block.
	fatal   func(error)
	changed func(before, next *View)
	// renew renews this worker's subscription.
	renew func(context.Context)

	// turn is a lock that a caller can give up on. It guards the rest.
	turn *semaphore.Weighted
	// token names the latest view, and serverTime is when that was last read.
	token      string
	serverTime time.Time
	// hasBeenMember says that this worker's view is worth more than an older one.
	hasBeenMember bool
}

func newRegistrar(self ID, lease time.Duration, latest *latestView) *registrar {
	return &registrar{self: self, lease: lease, latest: latest, turn: semaphore.NewWeighted(1)}
}

// beat sends a heartbeat, and adopts the registry's view.
func (r *registrar) beat(ctx context.Context) (replay.Reading, error) {
	if err := r.turn.Acquire(ctx, 1); err != nil {
		return replay.Reading{}, err
	}
	defer r.turn.Release(1)
	reading, _, err := r.exchange(ctx, nil)
	return reading, err
}

// update changes the view by compare-and-set, unless change reports false. It calls change again whenever
// another worker was quicker.
func (r *registrar) update(ctx context.Context, change func(v *View, serverTime time.Time) bool) error {
	if err := r.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.turn.Release(1)
	for {
		before := r.latest.get()
		next := revise(before, func(v *View) bool { return change(v, r.serverTime) })
		if next == nil {
			return nil
		}
		if r.registry == nil {
			r.latest.set(next)
			return nil
		}
		if len(before.Members) == 0 && len(next.Members) > 0 {
			if err := r.checkFounding(ctx); err != nil {
				return err
			}
			if r.latest.get() != before {
				continue
			}
		}
		if before.Member(r.self) == nil && next.Member(r.self) != nil {
			// Without the note of a renewal, the others could not tell this worker's death from a restart of the server.
			// Another worker's proposal would remove the note, but would also make this one fail.
			r.renew(ctx)
		}
		if _, taken, err := r.exchange(ctx, next); err != nil || taken {
			return err
		}
	}
}

// checkFounding reads the view once more, since the server may have restarted after the worker prepared to join.
func (r *registrar) checkFounding(ctx context.Context) error {
	reading, _, err := r.exchange(ctx, nil)
	if err == nil && len(reading.Ages) == 0 && !liveness.MayFound(reading, r.lease) {
		return errTooSoon
	}
	return err
}

// awaitIdle returns when no call is under way, or after a timeout.
func (r *registrar) awaitIdle(timeout time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if r.turn.Acquire(ctx, 1) == nil {
		r.turn.Release(1)
	}
}

// exchange beats, proposes a view if one is given, and adopts the one that the registry then has.
func (r *registrar) exchange(ctx context.Context, next *View) (_ replay.Reading, taken bool, _ error) {
	beat := replay.Heartbeat{From: r.self, Known: r.token}
	if next != nil {
		beat.Proposal = &replay.Proposal{Token: uuid.NewString(), View: next.encode(), Members: next.memberIDs()}
		// A worker that was evicted may only be frozen, and would take a missing view for one that the server has lost.
		beat.Proposal.Disposable = len(next.Members) == 0 && next.Outcome == Finished && len(r.latest.get().Crashed) == 0
	}
	got, stored, err := read(ctx, r.registry, beat)
	if journal.Final(err) {
		r.fatal(err)
	}
	if err != nil {
		return replay.Reading{}, false, err
	}
	r.token = got.Token
	r.serverTime = got.Now
	before := r.latest.get()
	switch {
	case next != nil && got.Token == beat.Proposal.Token:
		r.adopt(next)
		r.changed(before, next)
		return got, true, nil
	case stored != nil && stored.Version < before.Version && r.hasBeenMember:
		return replay.Reading{}, false, r.putBack(ctx, before)
	case stored != nil:
		r.adopt(stored)
	}
	return got, false, nil
}

// putBack proposes a view that the server has lost. Were its owners forgotten,
// their partitions would be taken before they could write them again.
func (r *registrar) putBack(ctx context.Context, lost *View) error {
	_, _, err := r.exchange(ctx, lost)
	if err != nil {
		r.token = unknownToken // so the next heartbeat finds the older view again
	}
	return err
}

func (r *registrar) adopt(v *View) {
	r.hasBeenMember = r.hasBeenMember || v.Member(r.self) != nil
	r.latest.set(v)
}

// read makes one exchange, and decodes the view. That is nil if the heartbeat knew the current one.
func read(ctx context.Context, registry replay.Registry, beat replay.Heartbeat) (replay.Reading, *View, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	got, err := registry.Exchange(ctx, beat)
	switch {
	case err != nil:
		return replay.Reading{}, nil, err
	case got.Token == "" && beat.Known != "":
		return got, new(View), nil
	case len(got.View) == 0:
		return got, nil, nil
	}
	view, err := views.Decode(got.View)
	if err != nil {
		return replay.Reading{}, nil, fmt.Errorf("the view of the group: %w", err)
	}
	return got, &view, nil
}

// Read returns the view of a run's group, with the time since each member's last heartbeat.
func Read(ctx context.Context, groups replay.Groups, topology, run string) (*View, map[ID]time.Duration, error) {
	got, view, err := read(ctx, groups.Registry(topology, run), replay.Heartbeat{Known: unknownToken})
	return view, got.Ages, err
}
