package main

import (
	"regexp"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m, main) }

func TestEveryWordIsAckedOnceThroughItsFailures(t *testing.T) {
	p := proctest.Run(t, "--words", "100", "--every", "0", "--fail-rate", "0.2", "--max-retry-delay", "1ms", "--attempts", "100")
	p.Want(0, `msg=fail id=[0-9a-f-]{36} .*exclaim1 \(task`, "accepted 100, completed 100")
	ids := map[string]bool{}
	acks := regexp.MustCompile(`msg=ack id=([0-9a-f-]{36}) `).FindAllStringSubmatch(p.Stderr.String(), -1)
	for _, ack := range acks {
		ids[ack[1]] = true
	}
	if results := regexp.MustCompile(`(?m)^[a-z]+!{6}$`).FindAllString(p.Stdout.String(), -1); len(results) != 100 || len(acks) != 100 || len(ids) != 100 {
		t.Errorf("got %d results, and %d acks with %d ids", len(results), len(acks), len(ids))
	}
}

func TestItRunsUntilItIsStopped(t *testing.T) {
	p := proctest.Run(t)
	p.Stderr.Await("msg=ack")
	p.Signal(syscall.SIGTERM)
	if summary := p.Want(0).Stderr.Await(`accepted (\d+), completed (\d+), replayed 0, dead 0 in`); summary[1] != summary[2] {
		t.Errorf("got %q", summary[0])
	}
}
