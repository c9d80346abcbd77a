package spout

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/source"
)

const (
	// MaxMessageBytes is the size limit of a message: 32 MiB, encoded.
	MaxMessageBytes = core.MaxMessageBytes
	// MaxIDBytes is the size limit of a message's id, and of the Detail of a [Position]: 1,024 bytes.
	MaxIDBytes = core.MaxLabelBytes
)

var (
	// ErrStopped is what an emit returns once the topology is stopping.
	ErrStopped = core.ErrStopped
	// ErrTooLarge is what an emit returns for a value beyond [MaxMessageBytes].
	ErrTooLarge = core.ErrTooLarge
)

// Meta is what a [Reader] knows of a message besides its value.
type Meta struct {
	// ID is the id of the message. Without one it gets that of [Input.ID], or else a UUID.
	// The id is a label: two messages with the same one are still two messages.
	ID string
	// Next is where reading would resume after the message, if the input is Seekable. Its Offset must be
	// above that of the partition's position. For the record at offset n of a log, it is n+1.
	Next Position
}

// Partition takes the messages of one partition from [Reader.Read]. It is safe for concurrent use, except that
// the calls which move the position of a Seekable input must come one at a time.
type Partition[T any] struct {
	entrance *source.Entrance[T]
	intake   core.Intake
	name     string
	lag      *lagGauge
}

// Name returns the partition's name.
func (p *Partition[T]) Name() string { return p.name }

// Slot returns a small number that no other worker of the group has, and that a worker which starts
// after this one has gone may get. It tells apart the partitions of an input that is OnEveryWorker.
func (p *Partition[T]) Slot() int { return p.intake.Slot() }

// Position returns where to go on reading a Seekable input: at the position that was last given to Emit, Reject
// or Advance, or else at the one that an earlier owner has stored. It reports false if there has never been one.
func (p *Partition[T]) Position() (_ Position, ok bool) { return positionOf(p.intake) }

// Emit waits until the topology has room, and hands it a message. The caller may reuse v afterwards.
// If ctx has a span, the message continues its trace.
//
// After an error the message has not been taken. That is [ErrStopped] or the error of ctx at a stop. Any other,
// such as [ErrTooLarge], is a refusal of this message, which can be passed to Reject.
func (p *Partition[T]) Emit(ctx context.Context, v T, meta Meta) error {
	_, err := p.entrance.Emit(ctx, &v, meta.ID, meta.Next.Offset, meta.Next.Detail)
	return err
}

// Submit is Emit and then Sync, for a sender that waits for its answer. It returns the id of the message.
// After an error the message may or may not be processed.
func (p *Partition[T]) Submit(ctx context.Context, v T, meta Meta) (id string, _ error) {
	seq, err := p.entrance.Emit(ctx, &v, meta.ID, meta.Next.Offset, meta.Next.Detail)
	if err == nil {
		err = p.intake.Sync(ctx)
	}
	if err != nil {
		return "", err
	}
	return p.intake.ID(meta.ID, seq).String(), nil
}

// Keep takes a message that Emit has turned away because of a stop, and that cannot be put back, such as one
// from a channel. It does not wait for room, so it is for the few that Read has in hand when its context ends.
func (p *Partition[T]) Keep(v T, meta Meta) error {
	_, err := p.entrance.Emit(core.LastResort, &v, meta.ID, meta.Next.Offset, meta.Next.Detail)
	return err
}

// Reject takes the place of Emit for a record that cannot be read. It becomes a dead letter with
// that cause and no payload, which can only be discarded.
func (p *Partition[T]) Reject(ctx context.Context, cause error, meta Meta) error {
	return p.intake.Reject(ctx, cause, meta.ID, core.Position(meta.Next))
}

// Advance moves the position of a Seekable input with no message: past records that are none, or to where a
// partition that has never been read is to start. The offset may stay as it is, and may be zero. A
// partition's first position is in the store when Advance returns, so a crash does not move the start.
func (p *Partition[T]) Advance(ctx context.Context, to Position) error {
	return p.intake.Advance(ctx, core.Position(to))
}

// Sync returns once all that has been emitted is in the store, and [Input.Stored], if it is set, has
// succeeded for that. Concurrent calls share their writes. For a Seekable input it returns at once.
func (p *Partition[T]) Sync(ctx context.Context) error { return p.intake.Sync(ctx) }

// Refusal returns why an emit would fail or wait for long, or nil: the topology is stopping or full, or the
// store is down. A source that can turn a sender away asks before it takes a message.
func (p *Partition[T]) Refusal() error { return p.intake.Refusal() }

// SetLag says how much the partition has that has not been emitted, in a unit of the source's own, such as
// records. The worker's status and metrics show the latest figure for as long as it reads the partition.
func (p *Partition[T]) SetLag(lag int64) { p.lag.set(lag) }

func positionOf(intake core.Intake) (Position, bool) {
	position, ok := intake.Position()
	return Position(position), ok
}

// isInterruption reports whether an emit has failed because of a stop or of the caller's context.
func isInterruption(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, ErrStopped)
}
