//go:build !unix

package replay

import (
	"errors"
	"io/fs"
)

// passFor fails, since a file that is open cannot be replaced here.
func passFor(string, fs.FileInfo) error { return errors.ErrUnsupported }
