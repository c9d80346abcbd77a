package journal

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/replay"
)

// The waits between tries of a write while the store is down.
const (
	firstRetry = 5 * time.Millisecond
	lastRetry  = 200 * time.Millisecond
)

// Log is the owner's end of a partition. One goroutine at a time may commit.
type Log struct {
	Reader
	// Outage, if set, hears each error that a commit is going to retry.
	Outage func(err error)

	epoch uint64
	token string
	seq   uint64
}

// Claim takes over a partition, and fences its earlier owner.
func Claim(ctx context.Context, store replay.Store, p replay.Partition) (*Log, error) {
	l := &Log{Reader: Reader{store, p}, token: uuid.NewString()}
	var err error
	if l.epoch, err = store.Claim(ctx, p, l.token); err != nil {
		return nil, l.wrap(err)
	}
	return l, nil
}

// Commit applies a write. It outlasts an outage by sending the same write again,
// so it fails only for good, or when ctx ends. The Log is then of no more use.
func (l *Log) Commit(ctx context.Context, w replay.Write) error {
	l.seq++
	w.Epoch, w.Token, w.Seq = l.epoch, l.token, l.seq
	for wait := firstRetry; ; wait = min(2*wait, lastRetry) {
		err := l.Store.Write(ctx, l.Partition, w)
		if err == nil || ctx.Err() != nil || final(err) {
			return l.wrap(err)
		}
		if l.Outage != nil {
			l.Outage(err)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return l.wrap(err)
		}
	}
}

func final(err error) bool {
	return errors.Is(err, replay.ErrFenced) || errors.Is(err, replay.ErrRolledBack) ||
		errors.Is(err, replay.ErrDamaged) || errors.Is(err, replay.ErrNewerFormat)
}

func (r Reader) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("partition %s: %w", r.Partition.Name, err)
}
