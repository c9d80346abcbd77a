package main

import (
	"context"
	"errors"
	"fmt"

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
			t := chainOf(silent, shape{tasks: 1})
			t.idle = true
			m, err := c.measure(cmd.Context(), t)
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
	cpuBefore, err1 := cpuTime(store.servers...)
	before, err2 := store.redisUsage(running)
	core.Sleep(running, c.duration())
	cpu, err3 := cpuTime(store.servers...)
	after, err4 := store.redisUsage(running)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	redis := after.since(before)
	return c.print(cmd, idle{100 * (cpu - cpuBefore).Seconds() / c.seconds, 100 * redis.CPUSeconds / c.seconds, redis.Commands / c.seconds})
}
