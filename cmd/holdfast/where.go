package main

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/inspect"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/replay"
)

func (a *app) storeFlag(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&a.store, "store", "", "read the store at this `address`, and ask no worker")
	return cmd
}

func (a *app) where(cmd *cobra.Command, id string) (status.Whereabouts, error) {
	return ask(cmd.Context(), a, "where?id="+url.QueryEscape(id), func(store replay.Store) (status.Whereabouts, error) {
		return inspect.Where(cmd.Context(), store, id)
	})
}

func (a *app) whereCommand() *cobra.Command {
	return a.storeFlag(&cobra.Command{
		Use:   "where ID",
		Short: "Say where a message is, or what became of it",
		Long:  "Say where a message is, or what became of it. The exit status is 1 if the id is unknown.",
		Args:  cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			found, err := a.where(cmd, args[0])
			if err == nil {
				err = show(a, cmd, found, func(w io.Writer, found status.Whereabouts) { printMessages(w, found.Messages) })
			}
			if err == nil && found.Unknown != "" {
				return errors.New(args[0] + " is unknown. " + found.Unknown)
			}
			return err
		},
	})
}

func printMessages(w io.Writer, messages []status.Message) {
	for _, m := range messages {
		state := m.State
		if m.State == status.Retrying {
			state += ", which is due"
		}
		if !m.Time.IsZero() {
			state += " at " + when(m.Time)
		}
		row(w, m.MessageID+": "+state)
		for _, p := range m.Places {
			task := "its shared queue"
			if p.Task != nil {
				task = fmt.Sprint("task ", *p.Task)
			}
			row(w, "  tuples", fmt.Sprintf("%d %s, at %s, %s, on %s", p.Tuples, strings.TrimSpace(p.State+" "+p.Detail), p.Bolt, task, p.Worker))
		}
		row(w, "  source", m.Source)
		row(w, "  uuid", m.UUID)
		if m.TraceID != "" {
			row(w, "  trace", m.TraceID)
		}
		for _, f := range m.Failures {
			label := fmt.Sprint("  attempt ", f.Attempt)
			for line := range strings.Lines(when(f.Time) + " " + describe(f)) {
				row(w, label, strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
				label = ""
			}
		}
		if m.State == status.Dead {
			row(w, "  payload", fmt.Sprintf("%s (%d bytes)", m.Payload, m.PayloadBytes))
		}
	}
}
