package replay

import (
	"bytes"
	"context"
	"iter"
	"runtime"
	"sync"

	"go.etcd.io/bbolt"
)

// scanPageBytes is how much a scan reads in one transaction. It keeps none open while
// it yields, or a write that grows the file would wait for it.
const scanPageBytes = 1 << 20

// file is the store in a bbolt file, laid out as [filePartition] says.
type file struct {
	db *boltFile

	// Changes queue while a transaction is being synced, and share the next.
	mu         sync.Mutex
	queued     []*fileChange
	committing bool
}

type fileChange struct {
	apply func(tx *bbolt.Tx) error
	done  chan error
}

func (f *file) Claim(ctx context.Context, p Partition, token string) (uint64, error) {
	var epoch uint64
	err := f.change(ctx, func(tx *bbolt.Tx) error {
		part := partitionIn(tx, p)
		fence, err := part.fence()
		if err != nil {
			return err
		}
		epoch = fence.claim(token)
		return part.setFence(fence)
	})
	if err != nil {
		return 0, err
	}
	return epoch, nil
}

func (f *file) Write(ctx context.Context, p Partition, w Write) error {
	var refusal error
	err := f.change(ctx, func(tx *bbolt.Tx) error {
		part := partitionIn(tx, p)
		fence, err := part.fence()
		if err != nil || w.Last && !part.exists() {
			return err
		}
		var apply bool
		apply, refusal = fence.admit(w)
		switch {
		case !apply:
			return nil // the others in the transaction go ahead
		case w.Last:
			return part.remove(w.Epoch)
		}
		if err := part.setFence(fence); err != nil {
			return err
		}
		return part.write(w)
	})
	if err != nil {
		return err
	}
	return refusal
}

func (f *file) change(ctx context.Context, apply func(*bbolt.Tx) error) error {
	c := &fileChange{apply, make(chan error, 1)}
	f.mu.Lock()
	f.queued = append(f.queued, c)
	if !f.committing {
		f.committing = true
		go f.commitQueued()
	}
	f.mu.Unlock()
	select {
	case err := <-c.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *file) commitQueued() {
	for {
		runtime.Gosched() // partitions that commit together then share one transaction
		f.mu.Lock()
		changes := f.queued
		f.queued = nil
		f.committing = len(changes) > 0
		f.mu.Unlock()
		if len(changes) == 0 {
			return
		}
		err := f.db.update(func(tx *bbolt.Tx) error {
			for _, c := range changes {
				if err := c.apply(tx); err != nil {
					return err
				}
			}
			return nil
		})
		for _, c := range changes {
			c.done <- err
		}
	}
}

func (f *file) Get(_ context.Context, p Partition, keys ...string) ([][]byte, error) {
	values := make([][]byte, len(keys))
	return values, f.db.view(func(tx *bbolt.Tx) error {
		part := partitionIn(tx, p)
		for i, key := range keys {
			value, err := part.get([]byte(key))
			if err != nil {
				return err
			}
			values[i] = bytes.Clone(value)
		}
		return nil
	})
}

func (f *file) Scan(_ context.Context, p Partition, prefix string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for from := prefix; ; {
			page, err := f.page(p, prefix, from)
			if err != nil {
				yield(Entry{}, err)
				return
			}
			if len(page) == 0 {
				return
			}
			for _, entry := range page {
				if !yield(entry, nil) {
					return
				}
			}
			from = page[len(page)-1].Key + "\x00"
		}
	}
}

// page returns the next entries that have a prefix, from a key on.
func (f *file) page(p Partition, prefix, from string) (page []Entry, err error) {
	err = f.db.view(func(tx *bbolt.Tx) error {
		part := partitionIn(tx, p)
		size := 0
		for key, stored := range part.entriesFrom([]byte(from)) {
			if !bytes.HasPrefix(key, []byte(prefix)) || size >= scanPageBytes {
				break
			}
			value, err := part.value(key, stored)
			if err != nil {
				return err
			}
			page = append(page, Entry{string(key), bytes.Clone(value)})
			size += len(key) + len(value)
		}
		return nil
	})
	return page, err
}

func (f *file) Partitions(_ context.Context, topology string) (names []string, err error) {
	err = f.db.view(func(tx *bbolt.Tx) error {
		partitions := tx.Bucket([]byte(topology))
		if partitions == nil {
			return nil
		}
		return partitions.ForEachBucket(func(name []byte) error {
			if !partitionIn(tx, Partition{topology, string(name)}).isEmpty() {
				names = append(names, string(name))
			}
			return nil
		})
	})
	return names, err
}

func (f *file) Topologies(context.Context) (names []string, err error) {
	err = f.db.view(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, _ *bbolt.Bucket) error {
			names = append(names, string(name))
			return nil
		})
	})
	return names, err
}

func (f *file) Owner(_ context.Context, p Partition) (uint64, string, error) {
	var owner fence
	err := f.db.view(func(tx *bbolt.Tx) (err error) {
		owner, err = partitionIn(tx, p).fence()
		return err
	})
	return owner.epoch, owner.token, err
}

func (*file) Groups() Groups { return nil }

func (f *file) Close() error { return f.db.close() }
