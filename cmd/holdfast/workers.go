package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/status"
)

func printWorkers(w io.Writer, workers []status.Member) {
	if len(workers) == 0 {
		return
	}
	row(w)
	row(w, "WORKER", "STATE", "HEARTBEAT", "PARTITIONS")
	for _, m := range workers {
		heartbeat, held := "-", []string(nil)
		if m.Heartbeat != nil {
			heartbeat = fmt.Sprintf("%.0f ms ago", 1000**m.Heartbeat)
		}
		for _, set := range slices.Sorted(maps.Keys(m.Partitions)) {
			held = append(held, set+": "+strings.Join(m.Partitions[set], " "))
		}
		row(w, m.Name, m.State, heartbeat, brief(strings.Join(held, "; ")))
	}
}

// printShares shows each worker's own figures, if there are several.
func printShares(w io.Writer, workers []status.Member) {
	for i := 0; len(workers) > 1 && i < len(workers); i++ {
		row(w)
		row(w, "on "+workers[i].Name+":")
		printHeading(w)
		for _, c := range workers[i].Components {
			if c.Tasks > 0 {
				printComponent(w, c)
			}
		}
	}
}
