package main

import (
	"time"

	"github.com/prometheus/procfs"
)

// cpuTime returns the user and system time of this process and of some others,
// with that of the others' finished children. It needs Linux.
func cpuTime(others ...int) (time.Duration, error) {
	const tick = 10 * time.Millisecond
	self, err := procfs.Self()
	if err != nil {
		return 0, err
	}
	var total time.Duration
	for _, pid := range append(others, self.PID) {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return 0, err
		}
		stat, err := process.Stat()
		if err != nil {
			return 0, err
		}
		total += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
	}
	return total, nil
}

// peakMemory returns the most bytes that this process has had resident.
func peakMemory() (int64, error) {
	self, err := procfs.Self()
	if err != nil {
		return 0, err
	}
	status, err := self.NewStatus()
	return int64(status.VmHWM), err
}
