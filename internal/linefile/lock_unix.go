//go:build unix

package linefile

import (
	"os"

	"golang.org/x/sys/unix"
)

// lock keeps other workers from the file until unlock, and reports whether its file system allows that.
func lock(file *os.File) bool { return unix.Flock(int(file.Fd()), unix.LOCK_EX) == nil }

func unlock(file *os.File) { _ = unix.Flock(int(file.Fd()), unix.LOCK_UN) } // it fails only where lock has

func truncate(file *os.File, size int64) error { return file.Truncate(size) }
