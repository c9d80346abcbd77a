package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m, main) }

func TestTotals(t *testing.T) {
	r := holdfasttest.Run(t, []string{"ada 250", "bob 100", "ada 50", "oops"}, totals)
	r.WantOut("ada 300", "bob 100")
	r.WantDead("oops")
}

func TestABadLineWithholdsTheTotalsUntilItIsTolerated(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "sales.txt"), []byte("ada 250\nbob lots\nada 50\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	proctest.Command{Dir: dir, Args: []string{"sales.txt"}}.Start(t).Want(1, `message "sales.txt:2" of lines: attempt 1: parse .* a line needs`)
	proctest.Command{Dir: dir, Args: []string{"--tolerate-dead-letters", "1", "sales.txt"}}.Start(t).Want(0)
	if text, err := os.ReadFile(filepath.Join(dir, "totals.txt")); string(text) != "ada 300\n" {
		t.Errorf("got %q, %v", text, err)
	}
}
