//go:build unix

package scenario

import "syscall"

const freeze, thaw = syscall.SIGSTOP, syscall.SIGCONT
