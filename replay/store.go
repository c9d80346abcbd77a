package replay

import (
	"context"
	"errors"
	"iter"
)

// The errors of a store. A running topology stops at one that says that its data
// is gone or not its own. It takes any other for an outage, and writes again.
var (
	// ErrFenced means that the partition has a newer owner.
	ErrFenced = errors.New("another worker has taken over the partition")
	// ErrRolledBack means that the store has lost writes that it had confirmed.
	ErrRolledBack = errors.New("the store has lost writes that it had confirmed")
	// ErrUnsafe means that a Redis is set up in a way that would lose data.
	ErrUnsafe = errors.New("the Redis server could lose messages")
	// ErrLocked means that another process has the store's file open.
	ErrLocked = errors.New("the store's file is locked by another process")
	// ErrDamaged means that stored data fails its checks.
	ErrDamaged = errors.New("the stored data is damaged")
	// ErrNewerFormat means that a later release wrote the data.
	ErrNewerFormat = errors.New("the stored data has a newer format: upgrade holdfast")
	// ErrRefused means that a [Registry] or a [Wire] would refuse the same call again,
	// as when the user lacks a right or the client is closed.
	ErrRefused = errors.New("the call was refused")
)

// Store is a pending store. Its methods are safe for concurrent use. An error
// never means that a call had no effect, so every call can be repeated.
//
// A program may write a store of its own, or wrap one by embedding it, which also passes its groups on.
// The methods are the engine's, and a later release may add to them.
type Store interface {
	// Claim makes the holder of a token the partition's owner, and returns its
	// epoch, which is higher than any before. Repeated with the current owner's
	// token, it changes nothing.
	Claim(ctx context.Context, p Partition, token string) (epoch uint64, err error)
	// Write applies all of w or none of it, and returns once that is as safe as
	// the store can make it. Unless ctx ends, it keeps none of w's memory.
	Write(ctx context.Context, p Partition, w Write) error
	// Get returns the value of each key, or nil where there is none.
	Get(ctx context.Context, p Partition, keys ...string) ([][]byte, error)
	// Scan yields the entries whose keys have a prefix, each once, in any
	// order. The caller may keep them, and may call the store meanwhile.
	Scan(ctx context.Context, p Partition, prefix string) iter.Seq2[Entry, error]
	// Partitions returns the names of a topology's partitions that hold entries.
	Partitions(ctx context.Context, topology string) ([]string, error)
	// Topologies returns the names of the topologies that have ever used the store.
	Topologies(ctx context.Context) ([]string, error)
	// Owner returns the latest claim on a partition, or a zero epoch if there was none. Where
	// the store may have forgotten a claim, it returns no token, and an epoch that is no lower.
	Owner(ctx context.Context, p Partition) (epoch uint64, token string, err error)
	// Groups returns the registries and the wires through which the workers
	// on this store form groups, or nil if it serves one worker at a time.
	Groups() Groups

	// Close releases the store. No topology may be running on it.
	Close() error
}

// Partition names a set of entries that has one owner at a time.
type Partition struct {
	Topology, Name string
}

// Entry is a key and its value, which is never empty.
type Entry struct {
	Key   string
	Value []byte
}

// Write is an atomic change to one partition, in this order: clear, delete, put.
//
// It applies only if Epoch and Token are the current owner's, and Seq, which
// counts that owner's writes from 1, is the next. A resend of the last write is
// confirmed and changes nothing. A write of an earlier owner is refused with
// [ErrFenced], and one that is ahead of the store with [ErrRolledBack].
type Write struct {
	Epoch uint64
	Token string
	Seq   uint64
	// Restore marks a write that makes up for all before it. It applies even if
	// it is ahead of the store, unless the store knows of a later owner.
	Restore bool

	// Last marks an owner's last write, which has Clear and no Puts. The store may then forget the partition, to
	// give its room back. It must still refuse the writes of earlier owners, and give the next a higher epoch.
	Last bool

	Clear   bool
	Deletes []string
	Puts    []Entry
}
