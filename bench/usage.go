package main

import (
	"os"
	"time"

	"github.com/prometheus/procfs"
)

// cpuTime returns the user and system time of this process and of some others,
// with that of the others' finished children. It needs Linux.
func cpuTime(others ...int) (time.Duration, error) {
	const tick = 10 * time.Millisecond
	var total time.Duration
	for _, pid := range append(others, os.Getpid()) {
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

// peakMemory adds up the most bytes that this process and some others have had resident.
func peakMemory(others ...int) (total int64, _ error) {
	for _, pid := range append(others, os.Getpid()) {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return 0, err
		}
		status, err := process.NewStatus()
		if err != nil {
			return 0, err
		}
		total += int64(status.VmHWM)
	}
	return total, nil
}
