package main

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m, main) }

func bible(t *testing.T) (path string, want map[string]int) {
	t.Helper()
	text, err := exec.Command("sh", "-c", "bible -f gen1:1-rev22:21 | cut -d' ' -f2-").Output()
	if err != nil || len(text) == 0 {
		t.Fatalf("the bible program is needed, which scripts/test installs: %v", err)
	}
	path, want = filepath.Join(t.TempDir(), "kjv.txt"), map[string]int{}
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	for word := range strings.FieldsSeq(string(text)) {
		want[word]++
	}
	return path, want
}

func counts(t *testing.T, p *proctest.Process) (got map[string]int, total int) {
	t.Helper()
	got = map[string]int{}
	for line := range strings.Lines(p.Stdout.String()) {
		word, number, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		n, err := strconv.Atoi(number)
		if err != nil || got[word] != 0 {
			t.Fatalf("line %q is malformed or repeated", line)
		}
		got[word], total = n, total+n
	}
	return got, total
}

func TestTheKingJamesBible(t *testing.T) {
	path, want := bible(t)
	for replays, flags := range map[string][]string{
		`0`:     nil,
		`\d{4}`: {"--fail-rate", "0.1", "--tasks", "split=3,count=5"},
	} {
		p := proctest.Run(t, append(flags, path)...).Want(0, `accepted 31102, completed 31102, replayed `+replays+`, dead 0`)
		if got, total := counts(t, p); total != 789_634 || len(got) != 28_856 || got["the"] != 62_051 || !maps.Equal(got, want) {
			t.Errorf("with %v: %d words, %d distinct, the: %d", flags, total, len(got), got["the"])
		}
	}
}

func TestStandardInput(t *testing.T) {
	p := proctest.Command{Args: []string{"-"}, Stdin: strings.NewReader("\uFEFFto be\r\n\r\nto")}.Start(t).Want(0)
	if got, _ := counts(t, p); !maps.Equal(got, map[string]int{"to": 2, "be": 1}) {
		t.Errorf("got %v", got)
	}
}

func TestAnInterruptedCountPrintsNothing(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	defer w.Close()
	p := proctest.Command{Args: []string{"--fail-rate", "0.5", "-"}, Stdin: r}.Start(t)
	if _, err := w.WriteString(strings.Repeat("more to come\n", 100)); err != nil {
		t.Fatal(err)
	}
	p.Stderr.Await("a tuple failed")
	p.Signal(syscall.SIGINT)
	if p.Want(130, "interrupted"); p.Stdout.String() != "" {
		t.Errorf("got %q", p.Stdout)
	}
}

func TestBadInput(t *testing.T) {
	proctest.Run(t).Want(1, "no input files")
	proctest.Run(t, "missing.txt").Want(1, "missing.txt: no such file")
	proctest.Run(t, ".").Want(1, "is a folder")
	proctest.Run(t, "--fail-rate", "2", "-").Want(1, "from 0 to 1")
	proctest.Run(t, "--tasks", "split=0", "-").Want(1, "split has 0 tasks")
}
