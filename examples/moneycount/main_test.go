package main

import (
	"net/http"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m, main) }

func address(p *proctest.Process) string {
	return p.Stderr.Await(`msg=listening .*url=(\S+)`)[1]
}

func get(t *testing.T, url string, times, status int) {
	t.Helper()
	for range times {
		response, err := http.Get(url)
		if err != nil {
			t.Fatal(err)
		}
		if _ = response.Body.Close(); response.StatusCode != status {
			t.Fatalf("%s: got status %d, want %d", url, response.StatusCode, status)
		}
	}
}

func TestCountsGoOnAfterAKill(t *testing.T) {
	command := proctest.Command{Args: []string{"--listen", ":0", "--every", "20ms"}, Dir: t.TempDir()}
	p := command.Start(t)
	get(t, address(p)+"/1000", 1, http.StatusAccepted)
	p.Stderr.Await(`msg=activated key=1000 count=0`)
	p.Stdout.Await(`(?m)^key: 1000, count: 1$`)
	get(t, address(p)+"/favicon.ico", 1, http.StatusBadRequest)
	get(t, address(p)+"/50", 20, http.StatusAccepted)
	p.Kill()

	p = command.Start(t)
	get(t, address(p)+"/50", 5, http.StatusAccepted)
	p.Stderr.Await(`msg=activated key=1000 count=1`)
	p.Stdout.Await(`(?m)^key: 50, count: 25$`)
	p.Signal(syscall.SIGTERM)
	p.Want(0)
	command.Start(t).Stderr.Await(`msg=activated key=50 count=25`)
}
