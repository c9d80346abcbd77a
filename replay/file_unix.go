//go:build unix

package replay

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// passFor gives a file the owner and the mode of the one that it is to replace.
func passFor(path string, original fs.FileInfo) error {
	stat := original.Sys().(*syscall.Stat_t)
	if stat.Nlink != 1 {
		return errors.New("the file has other names, which would not follow")
	}
	if err := os.Chown(path, int(stat.Uid), int(stat.Gid)); err != nil {
		return err
	}
	return os.Chmod(path, original.Mode())
}
