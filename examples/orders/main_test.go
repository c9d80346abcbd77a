package main

import (
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m, main) }

func TestOnlyThePoisonOrderDies(t *testing.T) {
	p := proctest.Run(t, "--count", "13", "--decline-rate", "0.2", "--max-retry-delay", "1ms")
	p.Stderr.Await("dead letter.* id=order-13 .*not above zero")
	p.Signal(syscall.SIGTERM)
	p.Want(0, `accepted 13, completed 12, replayed \d+, dead 1 in`)
}
