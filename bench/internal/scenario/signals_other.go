//go:build !unix

package scenario

import "os"

// A process cannot be frozen here, and is killed instead.
var freeze, thaw = os.Kill, os.Kill
