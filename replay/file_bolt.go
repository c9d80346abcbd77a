package replay

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
)

// unmapEvery is how long a page that a transaction has read may stay resident.
const unmapEvery = 20 * time.Millisecond

// boltFile is a bbolt database that gives back the memory and the disk space which it does not need.
// It is safe for concurrent use. Timers do that work, and none is set while the file is at rest.
type boltFile struct {
	// path is what the user calls the file, and target is where it is, with no link on the way.
	path, target string

	// mu is held for reading by each transaction, and for writing to replace or close the database.
	mu sync.RWMutex
	db *bbolt.DB

	// active counts the transactions under way.
	active atomic.Int32
	// written says that this process has changed the file.
	written atomic.Bool
	// unmapDue and shrinkDue say that the timers are set.
	unmapDue, shrinkDue atomic.Bool
}

// access says whether a transaction may write.
type access bool

const (
	readOnly  access = false
	readWrite access = true
)

func (f *boltFile) view(do func(*bbolt.Tx) error) error { return f.name(f.transact(readOnly, do)) }

func (f *boltFile) update(do func(*bbolt.Tx) error) error {
	if err := f.transact(readWrite, do); err != nil {
		return f.name(err)
	}
	f.written.Store(true)
	return nil
}

func (f *boltFile) name(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store %s: %w", f.path, err)
}

func (f *boltFile) transact(access access, do func(*bbolt.Tx) error) error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	f.active.Add(1)
	f.unmapSoon()
	defer f.unmapSoon()
	defer f.active.Add(-1)
	if access == readOnly {
		return surviveDamage(func() error { return f.db.View(do) })
	}
	return surviveDamage(func() error {
		defer f.shrinkLater()
		return f.db.Update(do)
	})
}

// unmapSoon keeps the resident memory from growing with the file. bbolt reads through a map
// of the whole file, in which every page that was ever read would count as the process's own.
func (f *boltFile) unmapSoon() {
	if canUnmap && !f.unmapDue.Swap(true) {
		time.AfterFunc(unmapEvery, f.unmap)
	}
}

func (f *boltFile) unmap() {
	f.mu.RLock()
	defer f.mu.RUnlock()
	f.unmapDue.Store(false)
	_ = surviveDamage(func() error { return f.db.View(unmapPages) }) // it is closed, or a transaction will report that
	if f.active.Load() > 0 {
		f.unmapSoon()
	}
}

// shrinkLater sets a timer if most of the file is free. A backlog that comes and goes keeps its room meanwhile.
func (f *boltFile) shrinkLater() {
	if usageOf(f.db).worthShrinking(minFreeWhileOpen) && !f.shrinkDue.Swap(true) {
		time.AfterFunc(shrinkAfter, func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			// After a failure the file is as it was, and is left so until it is closed.
			f.shrinkDue.Store(f.shrink(minFreeWhileOpen) != nil)
		})
	}
}

// shrink replaces the file by a compact copy, if that is worth it. The caller holds mu for writing.
func (f *boltFile) shrink(minFreeBytes int64) error {
	return surviveDamage(func() (err error) {
		if usageOf(f.db).worthShrinking(minFreeBytes) {
			f.db, err = replaceByCompactCopy(f.db, f.target)
		}
		return err
	})
}

func (f *boltFile) close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.written.Swap(false) {
		_ = f.shrink(minFreeAtClose) // the file is whole either way
	}
	return f.db.Close()
}

// surviveDamage turns bbolt's answer to a bad page, which is to panic or to read
// outside its memory map, into an error.
func surviveDamage(do func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, r)
		}
	}()
	return do()
}
