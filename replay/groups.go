package replay

import (
	"context"
	"time"
)

// Groups is what a store offers to workers that share it. The workers of one run of a
// topology form a group, and each group has a registry and a wire of its own.
//
// The registry, the wire and the store's partitions must be on the same server, in this sense: whenever
// the server loses writes that it had confirmed, every [Subscription] ends. That is how workers find out.
//
// A worker takes any error for an outage and calls again, unless the error matches [ErrRefused].
type Groups interface {
	// Registry returns the registry of a group. It makes no call to the server.
	Registry(topology, run string) Registry
	// Wire returns the wire of a group. It makes no call to the server.
	Wire(topology, run string) Wire
}

// WorkerID names a worker in its group. It is random, and never zero.
type WorkerID uint64

// Registry keeps a group's view, which is one value that workers replace by compare-and-set,
// and the time of each member's last heartbeat. It is safe for concurrent use.
type Registry interface {
	// Exchange does three things as one atomic step. It notes the heartbeat, if its sender is a member.
	// It takes the proposal, if there is one and the heartbeat knows the current view. And it reads the result.
	//
	// A worker calls it ten times a second. After an error, the step may or may not have been made.
	Exchange(ctx context.Context, beat Heartbeat) (Reading, error)
}

// Heartbeat is a worker's call to a [Registry].
type Heartbeat struct {
	// From is the sender, or zero for a tool that only reads.
	From WorkerID
	// Known is the token of the view that the sender has. A group that has no view yet has the empty token.
	Known string
	// Proposal, if not nil, is to replace the view whose token is Known.
	Proposal *Proposal
}

// Proposal is a new view of a group.
type Proposal struct {
	// Token names this view. It is random, and never empty.
	Token string
	// View is never empty, and means nothing to the registry.
	View []byte
	// Members are the workers whose heartbeats count from here on. For one that is
	// new, the proposal counts as its first heartbeat. Those of all others are forgotten.
	Members []WorkerID
	// Disposable marks a view with no members that nobody will miss. Unless another
	// proposal is taken, the registry may forget the group, after a minute at the soonest.
	Disposable bool
}

// Reading is the answer of a [Registry].
type Reading struct {
	// Now is the time by the server's clock.
	Now time.Time
	// Token names the current view. It is the proposal's if that was taken.
	Token string
	// View is the current view. It is empty if there is none, or if the heartbeat's Known was current.
	View []byte
	// Ages has the time since each member's last heartbeat, by the server's clock.
	Ages map[WorkerID]time.Duration
	// Restarted is when the server came back from its last restart, by its own clock. It is zero for a server that
	// cannot have lost writes. It need only be set for a worker's heartbeat that has no proposal and finds no members:
	// the server may have lost a whole group, so no other is founded until a lease later.
	Restarted time.Time
}

// Wire carries frames to the workers of a group. It may lose, repeat and reorder frames, and the workers
// make up for that, though at a cost. Nobody changes a frame once it is published. It is safe for concurrent use.
type Wire interface {
	// Subscribe returns once frames that are published to a worker reach the subscription. The
	// context limits only that wait. A worker closes its subscription before it makes another.
	Subscribe(ctx context.Context, worker WorkerID) (Subscription, error)
	// Publish makes one try to send frames to a worker. That nobody is subscribed is no error.
	// A frame has at most 1 MiB, and those of one call have at most 4 MiB.
	Publish(ctx context.Context, to WorkerID, frames [][]byte) error
	// Presence tells whether a worker is subscribed. The others ask when its heartbeats have stopped.
	Presence(ctx context.Context, worker WorkerID) (Presence, error)
}

// Subscription is a worker's end of a [Wire]. It is safe for concurrent use.
type Subscription interface {
	// Receive waits for the next frame. A nil frame only shows that the subscription works.
	// An error means that the subscription has ended. It must never reconnect in silence.
	Receive() ([]byte, error)
	// Renew notes which server process has the subscription, for [Presence]. If frames are published on
	// another, as after a failover, it ends the subscription instead. A worker calls it before it joins, and every second.
	//
	// The note lasts until the registry takes a proposal in which the worker is not a member.
	Renew(ctx context.Context) error
	// Close ends the subscription, and interrupts Receive. It may be called more than once.
	Close()
}

// Presence is what a [Wire] can tell of a worker.
type Presence struct {
	// Subscribed is true for a worker that runs or is frozen, and false for one whose process has died.
	Subscribed bool
	// ServerChanged says that the server may have restarted or failed over since the worker last renewed its
	// subscription, so that a missing subscription says nothing about the worker. It is true if the note of that
	// renewal names another server process. It is also true if there is neither a note nor a subscription.
	ServerChanged bool
}
