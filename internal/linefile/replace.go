package linefile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// A file that is to be replaced keeps its content until there is something to put in its
// place, so that a run which fails leaves the last result. Meanwhile an empty successor lies
// beside it. That outlives a crash, and only one of several workers can rename it.

func beside(path, suffix string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+suffix)
}

func successorOf(path string) string { return beside(path, ".next") }

// Supersede marks a file to be replaced, unless that has been done for the same run. Workers cannot tell
// by their names whether they share a folder, so the run's id is noted beside the file.
func Supersede(path, run string) error {
	if info, err := os.Stat(path); run == "" || path == stdout || err == nil && !info.Mode().IsRegular() {
		return supersede(path)
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o777) // opening the file tells if anything is wrong
	note, err := os.OpenFile(beside(path, ".run"), os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return supersede(path)
	}
	defer note.Close()
	for busy := true; busy; {
		busy = errors.Is(lock(note), errBusy)
	}
	if noted, err := io.ReadAll(note); err != nil || string(noted) == run {
		return err
	}
	if err := supersede(path); err != nil {
		return err
	}
	_, err = note.WriteAt([]byte(run), 0)
	return errors.Join(err, note.Truncate(int64(len(run))), note.Sync())
}

// supersede empties the file at once if it cannot have a
// successor: behind a link, or in a folder that cannot be written.
func supersede(path string) error {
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
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := lock(file); errors.Is(err, errBusy) {
		return err
	} else if !Superseded(path) {
		return nil
	}
	if err := file.Truncate(0); err != nil {
		return err
	}
	return os.Remove(successorOf(path))
}
