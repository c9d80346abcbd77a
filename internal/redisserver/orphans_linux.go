package redisserver

import "syscall"

// DiesWithParent keeps a child from outliving a parent that is killed.
func DiesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
