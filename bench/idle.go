package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

type idle struct {
	// CorePercent is of all the processes together, Redis too.
	CorePercent      float64 `json:"core_percent"`
	RedisCorePercent float64 `json:"redis_core_percent,omitempty"`
	RedisCommands    float64 `json:"redis_commands_per_s,omitempty"`
}

func (i idle) String() string {
	if i.RedisCommands == 0 {
		return fmt.Sprintf("idle: %.2f%% of a core", i.CorePercent)
	}
	return fmt.Sprintf("idle: %.2f%% of a core, of which Redis has %.2f%% for %.0f commands/s", i.CorePercent, i.RedisCorePercent, i.RedisCommands)
}

var silent = spout.Func(func(ctx context.Context, _ *spout.Out[string]) error {
	<-ctx.Done()
	return nil
})

func idleCommand(c *common) *cobra.Command {
	var workers int
	cmd := &cobra.Command{
		Use:   "idle",
		Short: "CPU used while no message comes",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if workers > 0 {
				return c.idleGroup(cmd, workers)
			}
			m, err := c.measure(cmd.Context(), chainOf(silent, shape{tasks: 1}))
			if err != nil {
				return err
			}
			return c.print(cmd, idle{CorePercent: 100 * m.cpu.Seconds() / m.took.Seconds()})
		},
	}
	cmd.Flags().IntVar(&workers, "workers", 0, "run so many workers with a stateful bolt on Redis, not one chain in memory")
	return cmd
}

func (c *common) idleGroup(cmd *cobra.Command, workers int) (err error) {
	store, err := startStore(cmd.Context(), "redis")
	if err != nil {
		return err
	}
	defer store.close()
	running, stop := context.WithCancel(cmd.Context())
	group, running := errgroup.WithContext(running)
	defer func() {
		stop()
		err = errors.Join(err, group.Wait())
	}()
	for range workers {
		t := holdfast.New(topologyName)
		holdfast.Bolt(holdfast.Spout(t, "source", silent.OnEveryWorker()), "count", bolt.Count[string]())
		group.Go(func() error {
			own, err := replay.Open(running, store.address)
			if err != nil {
				return err
			}
			return errors.Join(t.Run(running, own), own.Close())
		})
	}
	core.Sleep(running, c.warmUp)
	before, err1 := store.load(running)
	core.Sleep(running, c.duration())
	after, err2 := store.load(running)
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	return c.print(cmd, idle{
		100 * (after.CorePercent - before.CorePercent) / c.seconds, 100 * (after.RedisCorePercent - before.RedisCorePercent) / c.seconds,
		(after.RedisCommands - before.RedisCommands) / c.seconds,
	})
}

// load returns the totals so far, in seconds and in commands. Those within scripts count too.
func (s scratchStore) load(ctx context.Context) (idle, error) {
	all, err := cpuTime(s.servers...)
	info := s.Redis().InfoMap(ctx, "cpu", "stats")
	number := func(section, name string) float64 {
		n, _ := strconv.ParseFloat(info.Item(section, name), 64) // info.Err says if there is none
		return n
	}
	return idle{all.Seconds(), number("CPU", "used_cpu_sys") + number("CPU", "used_cpu_user"), number("Stats", "total_commands_processed")}, errors.Join(err, info.Err())
}
