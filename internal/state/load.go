package state

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/state/partition"
	"github.com/holdfast/holdfast/replay"
)

// importBytes is the size of the cells of version 1 that one write moves into pages.
const importBytes = 1 << 20

// load reads what a new owner needs before it can serve: the head, the directory and the log of the
// cells, the record and the outboxes. Of the pages it reads the first few, as far as they fit in some bytes.
func load(ctx context.Context, p *owned, room int) error {
	err := loadEntries(ctx, p)
	if err == nil {
		p.wantCold(min(room, readAheadBytes))
		err = loadWanted(ctx, p)
	}
	if errors.Is(err, replay.ErrDamaged) {
		// An entry is also missing if a later owner has deleted it, or the store has gone back in time. A write tells.
		if refusal := p.log.Commit(ctx, replay.Write{Deletes: []string{journal.AbsentKey}}); refusal != nil {
			return refusal
		}
	}
	return p.wrap(err)
}

func loadEntries(ctx context.Context, p *owned) error {
	heads, err := p.log.Store.Get(ctx, p.log.Partition, journal.HeadKey)
	if err != nil || heads[0] == nil { // every write has the head, so there is nothing else either
		return err
	}
	keys, err := p.LoadHead(heads[0])
	if err != nil {
		return err
	}
	values, err := getAll(ctx, p, keys)
	for i := 0; err == nil && i < len(keys); i++ {
		err = p.Load(replay.Entry{Key: keys[i], Value: values[i]})
	}
	for _, kind := range partition.LoadedKinds {
		if err == nil {
			err = scan(ctx, p, kind, p.Load)
		}
	}
	return err
}

// loadWanted reads the wanted pages of a partition that is being acquired.
func loadWanted(ctx context.Context, p *owned) error {
	values, err := getAll(ctx, p, p.Cells.Pages.Wanted())
	if err != nil {
		return err
	}
	return p.Cells.Pages.Adopt(values)
}

// getAll reads entries that the store must have.
func getAll(ctx context.Context, p *owned, keys []string) ([][]byte, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	values, err := p.log.Store.Get(ctx, p.log.Partition, keys...)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(values, func(value []byte) bool { return value == nil }); i >= 0 {
		return nil, fmt.Errorf("%w: entry %s is missing", replay.ErrDamaged, keys[i])
	}
	return values, nil
}

func scan(ctx context.Context, p *owned, kind journal.Kind, take func(replay.Entry) error) error {
	for stored, err := range p.log.Store.Scan(ctx, p.log.Partition, string(kind)) {
		if err == nil {
			err = take(stored)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// migrate moves the cells that version 1 has stored into pages, some with each write. If it is
// cut short, the next owner goes on with the rest. The pages may take some bytes of memory.
func migrate(ctx context.Context, env *env, p *owned, room int) error {
	bytes := 0
	move := func(stored replay.Entry) error {
		if err := p.Cells.Import(stored); err != nil {
			return fmt.Errorf("a cell: %w", err)
		}
		bytes += len(stored.Key) + len(stored.Value)
		if bytes < importBytes {
			return nil
		}
		bytes = 0
		return commitImported(ctx, env, p, room)
	}
	for _, kind := range []journal.Kind{journal.PlainCellKind, journal.HashedCellKind} {
		if err := scan(ctx, p, kind, move); err != nil {
			return p.wrap(fmt.Errorf("its cells are being moved to the format of this release: %w", err))
		}
	}
	p.Migrated()
	return commitImported(ctx, env, p, room)
}

func commitImported(ctx context.Context, env *env, p *owned, room int) error {
	p.Cells.Log.WantSwept()
	if keys := p.Cells.Pages.Wanted(); len(keys) > 0 {
		r := pageRead{from: p, keys: keys}
		if err := r.fetch(ctx, env); err != nil {
			return err
		}
		if err := r.adopt(); err != nil {
			return err
		}
	}
	w, err := p.NextWrite(p.WrittenAt())
	if err != nil {
		return err
	}
	sentAt := time.Now()
	if err := p.send(ctx, w); err != nil {
		return err
	}
	if p.Confirmed(w, sentAt, time.Now()) {
		env.config.Revised()
	}
	p.EvictPages(room)
	return nil
}

// pageRead is a read of the wanted pages of a partition that has been taken over.
type pageRead struct {
	from *owned
	keys []string
	// values has one for each key, and after them the head as it was no earlier.
	values [][]byte
}

// fetch reads the store, and waits out an outage. Any goroutine may call it.
func (r *pageRead) fetch(ctx context.Context, env *env) (err error) {
	log, keys := r.from.log, append(slices.Clip(r.keys), journal.HeadKey)
	for {
		r.values, err = log.Store.Get(ctx, log.Partition, keys...)
		if err == nil || journal.Final(err) || ctx.Err() != nil {
			return err
		}
		env.warn("the store is not answering, so tuples wait for their state", "error", err)
		core.Sleep(ctx, readPause)
	}
}

func (r *pageRead) bytes() (bytes int) {
	for _, value := range r.values {
		bytes += len(value)
	}
	return bytes
}

// adopt gives the partition what has been fetched.
func (r *pageRead) adopt() error {
	return r.from.wrap(r.from.Adopt(r.keys, r.values, r.values[len(r.keys)]))
}
