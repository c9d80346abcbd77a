package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
)

// pairedRuns are the results of one comparison, with one on each side for each round, or none for a missing peer.
type pairedRuns struct{ ours, theirs []throughput }

// checkRows fails unless every run of a query has given the same rows.
func (p pairedRuns) checkRows() error {
	all := slices.Concat(p.theirs, p.ours)
	for _, run := range all {
		if run.digest() != all[0].digest() {
			return fmt.Errorf("%s gave %s, but %s gave %s", all[0].Peer, all[0].digest(), run.Peer, run.digest())
		}
	}
	return nil
}

// latest returns the ratio of the last round alone.
func (p pairedRuns) latest(name string) ratio {
	last := func(runs []throughput) []throughput { return runs[max(len(runs)-1, 0):] }
	return pairedRuns{last(p.ours), last(p.theirs)}.medians(name)
}

func (p pairedRuns) medians(name string) ratio {
	r := ratio{Name: name, Holdfast: medianRun(p.ours)}
	for _, run := range p.ours {
		r.PeakRSSMB = max(r.PeakRSSMB, run.RSSMB)
	}
	if len(p.theirs) > 0 {
		r.Peer = medianRun(p.theirs)
		r.Ratio = float64(r.Holdfast.RootsPerS) / float64(r.Peer.RootsPerS)
	}
	return r
}

// medianRun returns the run with the median rate, or the slower of the two in the middle.
func medianRun(runs []throughput) throughput {
	byRate := func(a, b throughput) int { return cmp.Compare(a.RootsPerS, b.RootsPerS) }
	return slices.SortedFunc(slices.Values(runs), byRate)[(len(runs)-1)/2]
}

// ratio is the outcome of one comparison.
type ratio struct {
	Name string `json:"name"`
	// Holdfast and Peer are the median runs.
	Holdfast throughput `json:"holdfast"`
	Peer     throughput `json:"peer,omitzero"`
	Ratio    float64    `json:"ratio,omitzero"`
	// PeakRSSMB is the most that holdfast had resident in any round.
	PeakRSSMB int64 `json:"peak_rss_mb"`
}

func (r ratio) String() string {
	if r.Peer.Peer == "" {
		return fmt.Sprintf("%s: %d messages/s", r.Name, r.Holdfast.RootsPerS)
	}
	return fmt.Sprintf("%s: %d messages/s, %.2f times %s", r.Name, r.Holdfast.RootsPerS, r.Ratio, r.Peer.Peer)
}

// ratioTable is the outcome of all comparisons.
type ratioTable struct {
	Ratios []ratio `json:"comparisons"`
	// GeometricMean is that of the ratios of the Queries among them.
	Queries       int     `json:"queries,omitzero"`
	GeometricMean float64 `json:"geometric_mean,omitzero"`
}

func (t *ratioTable) add(r ratio, isQuery bool) {
	t.Ratios = append(t.Ratios, r)
	if isQuery {
		product := math.Pow(t.GeometricMean, float64(t.Queries)) * r.Ratio
		t.Queries++
		t.GeometricMean = math.Pow(product, 1/float64(t.Queries))
	}
}

func (t ratioTable) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(w, "\tholdfast/s\tMB\tpeer\tpeer/s\tMB\tratio\t")
	for _, r := range t.Ratios {
		fmt.Fprintf(w, "%s\t%d\t%d\t", r.Name, r.Holdfast.RootsPerS, r.PeakRSSMB)
		if r.Peer.Peer == "" {
			fmt.Fprintln(w, "\t\t\t\t")
			continue
		}
		fmt.Fprintf(w, "%s %s\t%d\t%d\t%.2f\t\n", r.Peer.Peer, r.Peer.Workload, r.Peer.RootsPerS, r.Peer.RSSMB, r.Ratio)
	}
	_ = w.Flush() // a Builder cannot fail
	if t.Queries > 0 {
		fmt.Fprintf(&text, "The geometric mean of %d queries is %.2f. Their rows and checksums are equal.\n", t.Queries, t.GeometricMean)
	}
	return strings.TrimSuffix(text.String(), "\n")
}
