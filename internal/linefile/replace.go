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

func successorOf(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".next")
}

// Supersede marks a file to be replaced. It empties it at once if it cannot have a
// successor: behind a link, or in a folder that cannot be written.
func Supersede(path string) error {
	if Superseded(path) {
		if err := os.Remove(successorOf(path)); err != nil {
			return err
		}
	}
	defer SyncFolder(filepath.Dir(path))
	info, err := os.Stat(path)
	if out, _ := os.Stdout.Stat(); path == stdout || err != nil || !info.Mode().IsRegular() || info.Size() == 0 || os.SameFile(info, out) {
		return nil // opening it tells if anything is wrong
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if link, err := os.Lstat(path); err != nil || !link.Mode().IsRegular() || os.WriteFile(successorOf(path), nil, info.Mode().Perm()) != nil {
		return errors.Join(file.Truncate(0), file.Sync())
	}
	return os.Chmod(successorOf(path), info.Mode().Perm())
}

// Superseded reports whether a file is marked to be replaced.
func Superseded(path string) bool {
	_, err := os.Stat(successorOf(path))
	return path != stdout && err == nil
}

// Replace empties a file, if it is still marked.
func Replace(path string) error {
	err := os.Rename(successorOf(path), path)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// A file that is mounted on its own cannot be renamed over.
	if err := os.Truncate(path, 0); err != nil {
		return err
	}
	return os.Remove(successorOf(path))
}
