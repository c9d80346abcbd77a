//go:build !unix

package linefile

import (
	"errors"
	"os"
)

func lock(*os.File) error { return errors.ErrUnsupported }

func unlock(*os.File) {}

// truncate goes by name, since Windows does not let a handle that appends do it.
func truncate(file *os.File, size int64) error { return os.Truncate(file.Name(), size) }
