package replay

import (
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

const canUnmap = true

// unmapPages takes the file's pages out of the process's resident memory. They stay in the
// system's cache, and come back when they are read. The transaction keeps the map in its place.
func unmapPages(tx *bbolt.Tx) error {
	_, _, errno := unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
	if errno != 0 {
		return errno
	}
	return nil
}
