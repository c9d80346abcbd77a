//go:build !linux

package replay

import (
	"errors"

	"go.etcd.io/bbolt"
)

const canUnmap = false

func unmapPages(*bbolt.Tx) error { return errors.ErrUnsupported }
