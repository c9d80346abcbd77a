package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
)

// lettersPerWrite bounds the size of a write that redrives or discards.
const lettersPerWrite = 256

// deadLetters redrives and discards the dead letters of a partition that has a store. It is safe for concurrent use.
type deadLetters struct {
	state *state
	store journal.Reader
	// turn is full while letters are being redriven or discarded.
	turn chan struct{}
	// toRedrive has the letters of an earlier run that this one has yet to retry, in order. The state's lock guards it.
	toRedrive []uint64
}

// resolve redrives or discards those of the letters that are the partition's and
// are still dead. It returns their number once the store has the change.
func (d *deadLetters) resolve(ctx context.Context, letters []replay.DeadLetter, redrive bool) (n int, err error) {
	var seqs []uint64
	for _, letter := range letters {
		if letter.ID.Partition() == d.state.names.Base.Partition() {
			seqs = append(seqs, letter.ID.Seq)
		}
	}
	for chunk := range slices.Chunk(seqs, lettersPerWrite) {
		done, err := d.resolveInOneWrite(ctx, chunk, redrive)
		if err != nil {
			return n, err
		}
		n += done
	}
	return n, nil
}

func (d *deadLetters) resolveInOneWrite(ctx context.Context, seqs []uint64, redrive bool) (n int, err error) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if redrive {
		if err := d.awaitRoom(ctx); err != nil {
			return 0, err
		}
	}
	// The store is asked what is dead, so it must have all earlier changes.
	if err := d.state.flush(ctx); err != nil {
		return 0, err
	}
	letters, err := d.store.Records(ctx, journal.DeadKind, seqs)
	if err != nil {
		return 0, err
	}
	if redrive {
		n, err = d.redrive(letters)
	} else {
		n = d.discard(letters)
	}
	if err != nil {
		return 0, err
	}
	if err := d.state.flush(ctx); err != nil {
		return 0, err
	}
	return n, nil
}

func (d *deadLetters) redrive(letters map[uint64]journal.Record) (n int, err error) {
	for seq, letter := range letters {
		d.state.source.restamp(&letter.Stamp, "", letter.Payload)
		letters[seq] = letter
	}
	d.state.mu.Lock()
	defer d.state.unlock()
	if d.state.phase.load().Stopping() {
		return 0, core.ErrStopped
	}
	for seq, letter := range letters {
		if d.state.set.Redrive(seq, letter, time.Now()) {
			d.state.counts.recovered.Add(1)
			n++
		}
	}
	return n, nil
}

func (d *deadLetters) discard(letters map[uint64]journal.Record) (n int) {
	d.state.mu.Lock()
	defer d.state.unlock()
	for seq := range letters {
		if d.state.set.Discard(seq) {
			n++
		}
	}
	return n
}

// awaitRoom keeps a redrive within the limits on failed messages.
func (d *deadLetters) awaitRoom(ctx context.Context) error {
	budget := &d.state.source.budget
	for {
		released := budget.nextRelease()
		if budget.roomForRedrives() {
			return nil
		}
		if err := d.state.awaitWriter(ctx, released); err != nil {
			return err
		}
	}
}

// redriveRest retries the dead letters of an earlier run for which there was no room at the takeover.
func (d *deadLetters) redriveRest(ctx context.Context) {
	source := d.state.source
	for len(d.toRedrive) > 0 && ctx.Err() == nil { // nobody else changes it
		n := min(len(d.toRedrive), lettersPerWrite)
		_, err := d.resolveInOneWrite(ctx, d.toRedrive[:n], true)
		switch {
		case errors.Is(err, core.ErrStopped):
			return // they are left to the next owner, or the next run
		case journal.Final(err):
			source.worker.Fatal(source.wrap(err))
			return
		case err != nil:
			core.Sleep(ctx, lazyWait)
			continue
		}
		d.state.mu.Lock()
		d.toRedrive = d.toRedrive[n:]
		d.state.mu.Unlock()
		source.progress.Raise()
	}
}
