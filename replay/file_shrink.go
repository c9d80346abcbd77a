package replay

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
)

const (
	// A file that is open shrinks shrinkAfter a write has left minFreeWhileOpen bytes free, if they still are.
	shrinkAfter      = 10 * time.Second
	minFreeWhileOpen = 32 << 20
	minFreeAtClose   = 1 << 20
	// maxCopiedBytes bounds the pause, since every call waits for the copy.
	maxCopiedBytes = 64 << 20
	// copyStepBytes is how much of the copy is in memory at once.
	copyStepBytes = 8 << 20
	// shrinkSuffix ends the name of the copy while it is being made.
	shrinkSuffix = ".shrinking"
)

// fileUsage is how many bytes of a file are in use, and how many are free for later writes.
type fileUsage struct{ used, free int64 }

// usageOf returns the usage after the last write, or none if the database is closed.
func usageOf(db *bbolt.DB) (u fileUsage) {
	_ = db.View(func(tx *bbolt.Tx) error {
		u.free = int64(db.Stats().FreeAlloc)
		u.used = tx.Size() - u.free
		return nil
	})
	return u
}

func (u fileUsage) worthShrinking(minFreeBytes int64) bool {
	return u.free >= minFreeBytes && u.free >= 3*u.used && u.used <= maxCopiedBytes
}

// replaceByCompactCopy gives the free pages of the file at path back, which bbolt cannot do in place. The copy
// is locked and synced before it takes the file's name, so a crash leaves one whole file or the other.
// It returns the database that has the name, also with an error.
func replaceByCompactCopy(old *bbolt.DB, path string) (*bbolt.DB, error) {
	// What is needed after the rename is tried before it.
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return old, err
	}
	defer folder.Close()
	if err := folder.Sync(); err != nil {
		return old, err
	}
	original, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return old, err
	}
	defer original.Close()

	compact, err := compactCopy(old, original, path+shrinkSuffix)
	if err != nil {
		return old, err
	}
	if err := os.Rename(path+shrinkSuffix, path); err != nil {
		return old, errors.Join(err, compact.Close(), os.Remove(path+shrinkSuffix))
	}
	if err := folder.Sync(); err != nil {
		// A write to either file could be lost with the name, so both are closed.
		return compact, errors.Join(err, compact.Close(), old.Close())
	}
	// A process that is waiting for the lock of the old file must not take that for the store.
	_, err = original.WriteAt(make([]byte, 2*old.Info().PageSize), 0)
	return compact, errors.Join(err, old.Close())
}

func compactCopy(old *bbolt.DB, original *os.File, path string) (*bbolt.DB, error) {
	options := boltOptions()
	options.NoSync = true
	options.OpenFile = func(name string, flag int, mode os.FileMode) (*os.File, error) {
		return os.OpenFile(name, flag|os.O_EXCL, mode)
	}
	compact, err := bbolt.Open(path, 0o600, options)
	if err == nil {
		err = fill(compact, old, original)
	}
	if err == nil {
		return compact, nil
	}
	if compact != nil {
		_ = compact.Close() // it is being thrown away
	}
	return nil, errors.Join(err, os.Remove(path))
}

func fill(compact, old *bbolt.DB, original *os.File) error {
	info, err := original.Stat()
	if err != nil {
		return err
	}
	if err := passFor(compact.Path(), info); err != nil {
		return err
	}
	if err := surviveDamage(func() error { return bbolt.Compact(compact, old, copyStepBytes) }); err != nil {
		return err
	}
	compact.NoSync = false
	return compact.Sync()
}
