package main

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m, main) }

// These check that each command runs and verifies its totals, and not how fast.
func TestEachCommandPrintsItsLine(t *testing.T) {
	text := filepath.Join(t.TempDir(), "corpus.txt")
	if err := os.WriteFile(text, []byte("to be or\n\nnot to be\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const throughputKeys = "cpu_s_per_mroot peer roots_per_s rss_mb workload"
	const onRedisKeys = "cpu_s_per_mroot peer redis_per_mroot roots_per_s rss_mb workload"
	for command, keys := range map[string]string{
		"throughput wordcount":                             throughputKeys,
		"throughput chain":                                 throughputKeys,
		"throughput chain --payload bytes":                 throughputKeys,
		"throughput chain --payload struct --tasks 3":      throughputKeys,
		"latency --rate 1000":                              "from_due from_emit messages rate",
		"throughput wordcount --store file":                throughputKeys,
		"throughput durable":                               onRedisKeys,
		"throughput durable --payload struct --store file": throughputKeys,
		"throughput submit --submitters 8":                 onRedisKeys,
		"recovery --messages 500":                          "completed_ms messages ready_ms store",
		"throughput wordcount --telemetry default":         throughputKeys,
		"throughput exact":                                 onRedisKeys,
		"throughput keyed --window counting --keys 1":      onRedisKeys,
		"throughput wordcount2":                            onRedisKeys,
		"throughput chain2":                                onRedisKeys,
		"throughput q8 --events 5000 --partitions 2":       "checksum cpu_s_per_mroot events peer roots_per_s rows rss_mb workload",
		"throughput q8 --events 5000 --workers 2":          "checksum cpu_s_per_mroot events peer redis_per_mroot roots_per_s rows rss_mb workload",
		"idle": "core_percent",
	} {
		args := append(strings.Fields(command), "--json", "--seconds", "0.7", "--warm-up", "0s")
		p := proctest.Command{Args: args, Env: []string{"CORPUS=" + text}}.Start(t).Want(0)
		var line map[string]json.RawMessage
		err := json.Unmarshal([]byte(p.Stdout.String()), &line)
		if got := strings.Join(slices.Sorted(maps.Keys(line)), " "); err != nil || got != keys {
			t.Errorf("%s printed %s: %v", command, p.Stdout, err)
		}
	}
}

func TestTheProgramsOfTheBuildBenchmarkCompile(t *testing.T) {
	r, err := measureRebuilds(t.Context(), 1, 1)
	if err != nil || r.Server <= 0 || r.Ratio <= 1 {
		t.Errorf("got %+v and error %v", r, err)
	}
}

func TestWrongCountsAreCaught(t *testing.T) {
	lines := []string{"a b", "a"}
	if err := checkCounts(lines, 3, []map[string]*int64{{"a": new(int64(3))}, {"b": new(int64(2))}}); err != nil {
		t.Error(err)
	}
	if checkCounts(lines, 3, []map[string]*int64{{"a": new(int64(3))}, {"b": new(int64(1))}}) == nil {
		t.Error("a lost word went unnoticed")
	}
}
