package main

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/bench/internal/auction"
	"github.com/holdfast/holdfast/internal/proctest"
)

// Flink is left out, since it needs a JDK and a quarter of a minute for each run.
func TestCompareRunsBothSidesAndFindsTheirRowsEqual(t *testing.T) {
	quick := []string{"--rounds", "1", "--events", "20000", "--peer", "loop", "--seconds", "0.7", "--warm-up", "0s"}
	p := proctest.Run(t, append([]string{"compare", "queries", "durable", "--json"}, quick...)...).Want(0)
	var table ratioTable
	if err := json.Unmarshal([]byte(p.Stdout.String()), &table); err != nil || len(table.Ratios) != 8 || table.Queries != 7 {
		t.Fatalf("got %s: %v", p.Stdout, err)
	}
	for _, r := range table.Ratios {
		if r.Ratio <= 0 || r.PeakRSSMB <= 0 {
			t.Errorf("got %+v", r)
		}
	}
	p = proctest.Run(t, append([]string{"compare", "q11", "q17", "--workers", "2"}, quick...)...).Want(0)
	p.Stdout.Await(`(?s)q17 +\d+ +\d+ +loop q17 .*geometric mean of 2 queries`)
	proctest.Run(t, append([]string{"compare", "q2", "--workers", "2", "--store", "file"}, quick...)...).Want(1, "two workers need redis")
}

func TestCompareKnowsEveryQuery(t *testing.T) {
	if want := slices.Sorted(maps.Keys(auction.Queries)); !slices.Equal(slices.Sorted(slices.Values(queryNames)), want) {
		t.Errorf("got %q, want %q", queryNames, want)
	}
}

func TestRowsThatDifferAreCaught(t *testing.T) {
	run := func(rows int64, checksum string) []throughput { return []throughput{{Rows: &rows, Checksum: checksum}} }
	if err := (pairedRuns{run(1, "a"), run(1, "a")}).checkRows(); err != nil {
		t.Error(err)
	}
	for _, theirs := range [][]throughput{run(2, "a"), run(1, "b"), {{}}} {
		if (pairedRuns{run(1, "a"), theirs}).checkRows() == nil {
			t.Errorf("%+v went unnoticed", theirs)
		}
	}
}

func TestRatiosAreOfMediansAndTheirMeanIsGeometric(t *testing.T) {
	rates := func(rates ...int64) (runs []throughput) {
		for _, rate := range rates {
			runs = append(runs, throughput{RootsPerS: rate})
		}
		return runs
	}
	var table ratioTable
	table.add(pairedRuns{rates(900, 1, 80), rates(10, 11, 9)}.medians("eight"), true)
	table.add(pairedRuns{rates(1000), rates(1)}.medians("no query"), false)
	table.add(pairedRuns{rates(5), rates(10)}.medians("half"), true)
	if table.Ratios[0].Ratio != 8 || math.Abs(table.GeometricMean-2) > 1e-9 {
		t.Errorf("got %+v", table)
	}
}
