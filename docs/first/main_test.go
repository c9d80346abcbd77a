package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m, main) }

func TestItPrintsWhatTheREADMESays(t *testing.T) {
	p := proctest.Command{Args: []string{"-"}, Stdin: strings.NewReader("to be or not to be\n")}.Start(t).Want(0, "accepted 1, completed 1")
	if got := strings.Join(slices.Sorted(strings.Lines(p.Stdout.String())), ""); got != "be 2\nnot 1\nor 1\nto 2\n" {
		t.Errorf("got %q", got)
	}
}
