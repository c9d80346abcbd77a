//go:build unix

package linefile

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// lockPatience is far more than a write takes. A worker that holds a lock for longer is frozen.
const lockPatience = time.Second

// lock keeps other workers from the file until unlock. It returns errBusy, or another error
// if the file system has no locks.
func lock(file *os.File) error {
	for deadline := time.Now().Add(lockPatience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
	}
	return errBusy
}

func unlock(file *os.File) { _ = unix.Flock(int(file.Fd()), unix.LOCK_UN) } // it fails only where lock has

func truncate(file *os.File, size int64) error { return file.Truncate(size) }
