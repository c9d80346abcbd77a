package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/bench/internal/scenario"
	"github.com/holdfast/holdfast/internal/proctest"
)

var shortPass = []string{"--seed", "1", "--seconds", "3", "--rate", "4000", "--json"}

func decode(t *testing.T, line string) (r scenario.Result) {
	t.Helper()
	if err := json.Unmarshal([]byte(line), &r); err != nil {
		t.Fatalf("%v in %q", err, line)
	}
	return r
}

func TestEveryScenarioPassesAndLeavesItsMark(t *testing.T) {
	failures := func(r scenario.Result) bool { return r.Failures > 0 }
	slowed := func(r scenario.Result) bool { return max(r.During.P999, r.After.P999) > 100 }
	marks := map[string]func(scenario.Result) bool{
		"bolt-error": failures, "bolt-panic": failures, "forgotten-ack": failures, "drop-tuples": failures, "drop-acks": failures,
		"slow-bolt": slowed, "sink-outage": slowed, "redis-kill": slowed, "redis-latency": slowed, "redis-partition": slowed, "redis-failover": slowed,
		"poison":       func(r scenario.Result) bool { return r.Dead == 100 },
		"worker-kill":  func(r scenario.Result) bool { return r.Restarts >= 2 },
		"crash-poison": func(r scenario.Result) bool { return r.Dead == 1 && r.Restarts >= 5 },
		"group-kill":   slowed, "group-freeze": slowed, "group-partition": slowed, "link-loss": failures, "cluster-failover": slowed,
		"mixed":   func(r scenario.Result) bool { return len(r.Faults) >= 3 },
		"control": func(r scenario.Result) bool { return r.Lost > 0 },
		"soak":    func(r scenario.Result) bool { return len(r.Usage) == 3 && r.Usage[2].Late > 0 },
	}
	for _, s := range scenario.All() {
		if strings.Contains(s.Name, "rollback") {
			marks[s.Name] = func(r scenario.Result) bool { return r.RolledBack > 0 }
		}
	}
	listing := proctest.Run(t, "faults", "list").Want(0).Stdout.String()
	for _, s := range scenario.All() {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			p := proctest.Run(t, append([]string{"faults", s.Name}, shortPass...)...)
			status := p.Wait()
			r := decode(t, p.Stdout.String())
			if s.Long { // three seconds cannot show that usage is flat, but they can show loss
				status, r.Pass = 0, r.Lost+r.EarlyAcks+r.InnocentDead+r.Miscounted == 0
			}
			if mark := marks[s.Name]; status != 0 || !r.Pass || r.Accepted < 10_000 || len(r.Drawn) != len(r.Faults) || mark != nil && !mark(r) || !strings.Contains(listing, s.Name+" ") {
				t.Errorf("exit status %d: %s", status, p.Stdout)
			}
			for _, key := range strings.Fields("accepted completed dead lost early_acks duplicates recovery_ms before during after throughput p999_ms timeout retry") {
				p.Stdout.Await(`"` + key + `":`)
			}
		})
	}
}

func TestTheTableAndThePage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.html")
	p := proctest.Run(t, "faults", "bolt-error", "--seconds", "1", "--rate", "2000", "--runs", "2", "--seed", "5", "--report", path).Want(0)
	p.Stdout.Await(`(?s)bolt-error +5 +2,\d{3} .* pass.*bolt-error +6 .*during.*shortened to 500ms`)
	page, err := os.ReadFile(path)
	if charts := strings.Count(string(page), `src="data:image/svg`); err != nil || charts != 6 || !strings.Contains(string(page), "2 of 2 passed") {
		t.Errorf("the page has %d charts: %v", charts, err)
	}
	if outside := regexp.MustCompile(`(src|href)="(http|/)[^"]*|<script`).Find(page); outside != nil {
		t.Errorf("the page is not self-contained: %s", outside)
	}
	proctest.Run(t, "faults", "bolt-eror").Want(1, "no scenario")
}

// Each case builds the tool with one line of the engine changed.
func TestTheOracleCatchesABrokenEngine(t *testing.T) {
	for name, c := range map[string]struct {
		file, right, wrong, scenario string
		caught                       func(scenario.Result) bool
	}{
		"an acker that completes a tree at its first ack": {
			"acker/group.go", "if g.edges[i] == 0 {", "if true {", "drop-tuples",
			func(r scenario.Result) bool { return r.EarlyAcks > 0 && r.Lost > 0 },
		},
		"a store that confirms segments and does not keep them": {
			"replay/file_layout.go", "for _, i := range order {", `for _, i := range order { if puts[i].Key >= "s/" { break }`, "crash-poison",
			func(r scenario.Result) bool { return r.Lost > 0 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			original, _ := filepath.Abs(filepath.Join("..", c.file))
			text, err := os.ReadFile(original)
			if err != nil || !strings.Contains(string(text), c.right) {
				t.Fatalf("%s no longer has %q: %v", c.file, c.right, err)
			}
			broken, overlay, tool := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "bench")
			replace, _ := json.Marshal(map[string]map[string]string{"Replace": {original: broken}})
			if os.WriteFile(broken, []byte(strings.Replace(string(text), c.right, c.wrong, 1)), 0o600) != nil || os.WriteFile(overlay, replace, 0o600) != nil {
				t.Fatal("cannot write the overlay")
			}
			// The worker is not in the main package, which is slow to optimise.
			if out, err := exec.Command("go", "build", "-race", "-gcflags=-N -l", "-overlay", overlay, "-o", tool, ".").CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			// At this rate, under the race detector, there is no moment at which nothing is in flight.
			out, err := exec.Command(tool, "faults", c.scenario, "--seed", "1", "--seconds", "2", "--rate", "20000", "--json").Output()
			if r := decode(t, string(out)); err == nil || r.Pass || !c.caught(r) {
				t.Errorf("got %v and %s", err, out)
			}
		})
	}
}

func TestTheLibraryDoesNotRequireTheToolsDependencies(t *testing.T) {
	text, err := os.ReadFile("../go.mod")
	if found := regexp.MustCompile(`.*(toxiproxy|gonum|zerolog|chromedp|replace).*`).FindAll(text, -1); err != nil || found != nil {
		t.Errorf("%s: %v", found, err)
	}
}

func TestUsersDoNotLinkTheToolsDependencies(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../ops", "../faults", "../holdfasttest", "../examples/...").Output()
	if linked := regexp.MustCompile(`.*(toxiproxy|gonum|zerolog|/bench).*`).FindAll(out, -1); err != nil || linked != nil {
		t.Errorf("%s: %v", linked, err)
	}
}
