package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/spout"
)

type idle struct {
	CorePercent float64 `json:"core_percent"`
}

func (i idle) String() string { return fmt.Sprintf("idle: %.2f%% of a core", i.CorePercent) }

func idleCommand(c *common) *cobra.Command {
	return &cobra.Command{
		Use:   "idle",
		Short: "CPU used by the chain while no message comes",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			silent := spout.Func(func(ctx context.Context, _ *spout.Out[string]) error {
				<-ctx.Done()
				return nil
			})
			m, err := c.measure(cmd.Context(), chainOf(silent, 1))
			if err != nil {
				return err
			}
			return c.print(cmd, idle{100 * m.cpu.Seconds() / m.took.Seconds()})
		},
	}
}
