package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/inspect"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/replay"
)

func (a *app) dropCommand() *cobra.Command {
	return a.storeFlag(&cobra.Command{
		Use: "drop TOPOLOGY RUN", Short: "Delete for good a bounded run that will not be resumed", Args: cobra.ExactArgs(2), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.store == "" {
				return errors.New("name the store with --store")
			}
			dropped, err := ask(cmd.Context(), a, "", func(store replay.Store) (status.Run, error) { return drop(cmd.Context(), store, args[0], args[1]) })
			if err != nil {
				return err
			}
			return show(a, cmd, dropped, func(w io.Writer, run status.Run) { row(w, "dropped run "+run.Name+" of "+run.Topology) })
		},
	})
}

func drop(ctx context.Context, store replay.Store, topology, name string) (run status.Run, _ error) {
	contents, err := inspect.Contents(ctx, store, topology)
	i := slices.IndexFunc(contents.Runs, func(run status.Run) bool { return run.Name == name })
	switch {
	case err != nil:
		return run, err
	case i < 0:
		return run, fmt.Errorf("topology %s has no run %s: inspect lists them", topology, name)
	case !strings.HasPrefix(name, journal.InputMark):
		return run, fmt.Errorf("the next start goes on with run %s: to discard it, start with --fresh", name)
	case contents.Runs[i].State == inspect.Running:
		return run, fmt.Errorf("run %s has workers: stop them first", name)
	}
	return contents.Runs[i], journal.DropRun(ctx, store, replay.Partition{Topology: topology, Name: name}, slog.Warn)
}
