package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/core"
)

// sample is a reading of the clock and the counters.
type sample struct {
	at        time.Time
	completed int64
	cpu       time.Duration
	redis     redisUsage
}

// measurement is the difference between two samples.
type measurement struct {
	took, cpu time.Duration
	completed int64
	peakBytes int64
	redis     redisUsage
}

// meter reads what this process, its store and a second worker have done and used.
type meter struct {
	scratch scratchStore
	// workers has the process id of the second worker, if there is one.
	workers   []int
	completed func() int64
	// idle is set if no message is expected.
	idle bool
}

func (m *meter) sample() (sample, error) {
	redis, err1 := m.scratch.redisUsage(context.Background())
	cpu, err2 := cpuTime(slices.Concat(m.scratch.servers, m.workers)...)
	return sample{time.Now(), m.completed(), cpu, redis}, errors.Join(err1, err2)
}

// since measures from an earlier sample until now.
func (m *meter) since(before sample) (measurement, error) {
	after, err1 := m.sample()
	peak, err2 := peakMemory(m.workers...)
	return measurement{
		took:      after.at.Sub(before.at),
		cpu:       after.cpu - before.cpu,
		completed: after.completed - before.completed,
		peakBytes: peak,
		redis:     after.redis.since(before.redis),
	}, errors.Join(err1, err2)
}

// watch waits for the warm-up, and then measures for the set time, or until ctx ends.
// On a machine so busy that no message completes in that time, it measures for as long again.
func (c *common) watch(ctx context.Context, meter *meter) (m measurement, err error) {
	core.Sleep(ctx, c.warmUp)
	err = c.profiled(func() error {
		before, err := meter.sample()
		if err != nil {
			return err
		}
		core.Sleep(ctx, c.duration())
		for !meter.idle && meter.completed() == before.completed && ctx.Err() == nil {
			core.Sleep(ctx, c.duration())
		}
		m, err = meter.since(before)
		return err
	})
	return m, err
}
