package replay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bberrors "go.etcd.io/bbolt/errors"

	"github.com/holdfast/holdfast/internal/linefile"
)

// lockTimeout lets a process that has just been killed let go of the file.
const lockTimeout = time.Second

// File opens the store in a file, and creates it and its folder if need be. If
// path is a folder, the file is holdfast.db in it. A write counts once it has
// been synced to the disk. One process at a time can have the file open.
func File(path string) (Store, error) {
	path = fileIn(path)
	db, err := openBoltFile(path)
	if err != nil {
		return nil, fmt.Errorf("store %s: %w", path, err)
	}
	return &file{db: db}, nil
}

func fileIn(path string) string {
	info, err := os.Stat(path)
	isFolder := err == nil && info.IsDir()
	namesFolder := path != "" && os.IsPathSeparator(path[len(path)-1])
	if isFolder || namesFolder {
		return filepath.Join(path, "holdfast.db")
	}
	return path
}

// errReplaced says that the process which had the file has shrunk it, while this one waited for the lock.
var errReplaced = errors.New("another file has taken its place")

func openBoltFile(path string) (*boltFile, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	f := &boltFile{path: path}
	err := f.open()
	for errors.Is(err, errReplaced) {
		err = f.open()
	}
	if err != nil {
		return nil, err
	}
	linefile.SyncFolder(filepath.Dir(path))
	_ = os.Remove(f.target + shrinkSuffix) // there is none, unless a process died while it shrank the file
	return f, nil
}

// open locks the file and checks it.
func (f *boltFile) open() error {
	var opened fs.FileInfo
	var handle *os.File
	options := boltOptions()
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		handle, err = os.OpenFile(name, flag, mode)
		if err == nil {
			opened, err = handle.Stat()
		}
		return handle, err
	}
	var db *bbolt.DB
	err := surviveDamage(func() (err error) {
		db, err = bbolt.Open(f.path, 0o600, options)
		return explainOpen(err)
	})
	if current, statErr := os.Stat(f.path); statErr == nil && opened != nil && !os.SameFile(opened, current) {
		err = errReplaced
	}
	if err == nil {
		err = f.adopt(db, handle)
	}
	switch {
	case err == nil:
	case db != nil:
		err = errors.Join(err, db.Close())
	case handle != nil:
		_ = handle.Close() // bbolt has done so, unless it panicked
	}
	return err
}

// adopt takes a database that has just been opened, if it is whole.
func (f *boltFile) adopt(db *bbolt.DB, handle *os.File) error {
	target, err := filepath.EvalSymlinks(f.path)
	if err != nil {
		return err
	}
	f.target, err = filepath.Abs(target)
	if err != nil {
		return err
	}
	// Until the file is known to have all its pages, the map may be too short for any to be unmapped.
	err = surviveDamage(func() error {
		return db.View(func(tx *bbolt.Tx) error { return checkExtent(tx, handle) })
	})
	if err != nil {
		return err
	}
	f.db = db
	return f.transact(readOnly, checkTree)
}

func boltOptions() *bbolt.Options {
	return &bbolt.Options{Timeout: lockTimeout, FreelistType: bbolt.FreelistMapType}
}

func explainOpen(err error) error {
	_, ofPath := errors.AsType[*fs.PathError](err)
	_, ofSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bberrors.ErrTimeout):
		return fmt.Errorf("%w: stop that one, or give this one another store", ErrLocked)
	case err == nil, ofPath, ofSystem:
		return err
	}
	return fmt.Errorf("%w, or is not a holdfast store: %w", ErrDamaged, err)
}

func checkExtent(tx *bbolt.Tx, handle *os.File) error {
	info, err := handle.Stat()
	if err != nil {
		return err
	}
	if info.Size() < tx.Size() {
		return fmt.Errorf("%w: the file has %d of its %d bytes", ErrDamaged, info.Size(), tx.Size())
	}
	return checkMetaPages(handle, tx.DB().Info().PageSize)
}

func checkTree(tx *bbolt.Tx) (err error) {
	// First on this goroutine, where a wild read is a panic, and not a crash.
	if err := checkPlaces(tx); err != nil {
		return err
	}
	for problem := range tx.Check() {
		err = fmt.Errorf("%w: %w", ErrDamaged, problem)
	}
	return err
}
