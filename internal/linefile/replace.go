package linefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A file that is to be replaced keeps its content until there is something to put in its
// place, so that a run which fails leaves the last result. Meanwhile an empty successor lies
// beside it. That outlives a crash, and only one of several workers can rename it.

// successorOf returns the file that a path leads to, and the name of its successor.
func successorOf(path string) (target, successor string) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return path, filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".next")
}

// Supersede marks a file to be replaced, if it has anything in it.
func Supersede(path string) error {
	target, successor := successorOf(path)
	defer SyncFolder(filepath.Dir(target))
	if info, err := os.Stat(target); path != stdout && err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		return errors.Join(os.WriteFile(successor, nil, info.Mode().Perm()), os.Chmod(successor, info.Mode().Perm()))
	}
	if Superseded(path) {
		return os.Remove(successor)
	}
	return nil
}

// Superseded reports whether a file is marked to be replaced.
func Superseded(path string) bool {
	_, successor := successorOf(path)
	_, err := os.Stat(successor)
	return path != stdout && err == nil
}

// Replace empties a file, if it is still marked.
func Replace(path string) error {
	target, successor := successorOf(path)
	if err := os.Rename(successor, target); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
