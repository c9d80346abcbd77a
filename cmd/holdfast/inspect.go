package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/inspect"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/replay"
)

func (a *app) inspectCommand() *cobra.Command {
	return a.storeFlag(&cobra.Command{
		Use: "inspect", Short: "Show all that the store holds", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			contents, err := ask(cmd.Context(), a, "store", func(store replay.Store) (status.Contents, error) {
				return inspect.Contents(cmd.Context(), store)
			})
			if err != nil {
				return err
			}
			return show(a, cmd, contents, printContents)
		},
	})
}

func printContents(w io.Writer, contents status.Contents) {
	if len(contents.Runs) == 0 {
		row(w, "The store holds no run.")
	}
	for i, run := range contents.Runs {
		if i > 0 {
			row(w)
		}
		row(w, fmt.Sprintf("topology %s, run %s: %s, on worker %s", run.Topology, run.Name, run.State, run.Worker))
		row(w, "  SOURCE", "PARTITION", "OWNER", "EPOCH", "NEXT", "CURSOR", "PENDING", "RETRYING", "DEAD")
		for _, p := range run.Partitions {
			cursor := "-"
			if p.Cursor != nil {
				cursor = fmt.Sprint(*p.Cursor)
			}
			row(w, "  "+p.Source, p.Name, p.Owner, p.Epoch, p.Next, cursor, p.Pending, p.Retrying, p.Dead)
		}
		for _, p := range run.Partitions {
			if f := p.LastError; f != nil {
				row(w, fmt.Sprintf("  last error of %s/%s: %s, message %s: %s", p.Source, p.Name, when(f.Time), f.MessageID, brief(describe(f.Failure))))
			}
			if p.Problem != "" {
				row(w, "  unreadable: "+p.Problem)
			}
		}
		printStates(w, run.States)
		printWorkers(w, run.Workers)
	}
}

func printStates(w io.Writer, states []status.StatePartition) {
	if len(states) > 0 {
		row(w)
		row(w, "  STATE", "PARTITION", "OWNER", "EPOCH", "CELLS", "TIMERS", "RECORDED", "OUTBOX", "WATERMARK")
	}
	for _, p := range states {
		row(w, "  "+p.Bolt, p.Name, p.Owner, p.Epoch, p.Cells, p.Timers, p.Recorded, p.Outbox, watermark(p.Watermark, p.HeldBy))
	}
	for _, p := range states {
		if p.Problem != "" {
			row(w, "  unreadable: "+p.Problem)
		}
	}
}

func watermark(at time.Time, heldBy string) string {
	switch {
	case heldBy == "":
		return "-"
	case at.IsZero():
		return "not begun, held by " + brief(heldBy)
	}
	return at.Format(time.RFC3339Nano) + ", held by " + brief(heldBy)
}
