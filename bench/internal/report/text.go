// Package report shows the results of fault scenarios: live on a terminal, as a
// table, and as a web page.
package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/holdfast/holdfast/bench/internal/oracle"
	"github.com/holdfast/holdfast/bench/internal/scenario"
)

var english = message.NewPrinter(language.English)

func count[T int64 | uint64 | float64](n T) string { return english.Sprint(int64(n)) }

func verdict(r scenario.Result) string {
	if r.Pass {
		return "pass"
	}
	return "FAIL"
}

func recovery(r scenario.Result) string {
	if r.RecoveryMS == nil {
		return "never"
	}
	return count(*r.RecoveryMS) + " ms"
}

type phase struct {
	Name string
	oracle.Speed
}

func phases(r scenario.Result) []phase {
	return []phase{{"before", r.Before}, {"during", r.During}, {"after", r.After}}
}

// Table writes the closing table of one or more runs.
func Table(out io.Writer, results []scenario.Result) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(w, "scenario\tseed\taccepted\tcompleted\tdead\tlost\tearly acks\tmiscounted\tduplicates\trecovery\tverdict\t")
	for _, r := range results {
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t\n", r.Scenario, r.Seed, count(r.Accepted), count(r.Completed),
			count(r.Dead), count(r.Lost), count(r.EarlyAcks), count(r.Miscounted), count(r.Duplicates), recovery(r), verdict(r))
	}
	fmt.Fprintln(w, "\nscenario\tphase\tmessages/s\tp50 ms\tp99 ms\tp99.9 ms\t")
	for _, r := range results {
		name := r.Scenario
		for _, p := range phases(r) {
			fmt.Fprintf(w, "%s\t%s\t%s\t%.1f\t%.1f\t%.1f\t\n", name, p.Name, count(p.Throughput), p.P50, p.P99, p.P999)
			name = ""
		}
	}
	fmt.Fprintf(w, "\nThe timeout is shortened to %s, and the retry schedule to %s.\n", results[0].Timeout, results[0].Retry)
	for _, r := range results {
		for _, u := range r.Usage {
			fmt.Fprintf(w, "%s: %s in the second quarter, %s in the last\n", u.Name, count(u.Early), count(u.Late))
		}
		if !r.Pass {
			fmt.Fprintf(w, "\n%s failed: %s\nRepeat its faults with: %s\n", r.Scenario, strings.Join(r.Problems, "; "), r.Command())
		}
	}
	return w.Flush()
}
