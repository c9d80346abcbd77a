package replay

import (
	"fmt"
	"testing"
	"time"
)

func TestWhenARedisCameBack(t *testing.T) {
	now := time.Unix(1000, 0)
	info := func(run string, uptime, base, size int) serverInfo {
		return serverInfo{
			"Server":      {"run_id": run, "uptime_in_seconds": fmt.Sprint(uptime)},
			"Persistence": {"aof_base_size": fmt.Sprint(base), "aof_current_size": fmt.Sprint(size)},
		}
	}
	var clock restartClock
	for _, step := range []struct {
		name      string
		info      serverInfo
		now, want time.Time
	}{
		{"no append-only file", serverInfo{}, now, time.Time{}},
		{"a first start", info("a", 0, 0, 0), now, time.Time{}},
		{"a restart long ago", info("b", 100, 89, 89), now, now.Add(-99 * time.Second)},
		{"a restart just now", info("c", 0, 89, 89), now, now},
		{"a long load", info("d", 30, 1<<30, 1<<30), now, now},
		{"the same, a minute later", info("d", 90, 1<<30, 1<<30), now.Add(time.Minute), now},
	} {
		if got := clock.note(step.info, step.now); !got.Equal(step.want) {
			t.Errorf("%s: got %v, want %v", step.name, got, step.want)
		}
	}
}
