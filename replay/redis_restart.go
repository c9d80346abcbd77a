package replay

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/redisroute"
)

// slowestLoad is a rate, in bytes a second, at which any server reads its append-only file.
const slowestLoad = 5 << 20

// restartClock works out when a server came back from its last restart. It is safe for concurrent use.
type restartClock struct {
	mu sync.Mutex
	// run names a process of the server, and firstAnswer is when that was first seen to serve.
	run         string
	firstAnswer time.Time
}

// ask returns [Reading.Restarted] for a server that has just answered, at a time by its own clock.
func (c *restartClock) ask(ctx context.Context, node redisroute.Node, now time.Time) (time.Time, error) {
	var reply *redis.InfoCmd
	err := node.Read(ctx, func(pipe redis.Pipeliner) { reply = redisroute.QueueInfo(ctx, pipe) })
	if err != nil {
		return time.Time{}, err
	}
	return c.note(reply.Val(), now), nil
}

func (c *restartClock) note(info serverInfo, now time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if run := info["Server"]["run_id"]; run != c.run || c.firstAnswer.IsZero() {
		c.run = run
		c.firstAnswer = now
	}
	// A server that has found no append-only file at its start has no base for that until its first rewrite.
	if info.number("Persistence", "aof_base_size") == 0 {
		return time.Time{}
	}
	// The uptime is in whole seconds, and includes the time in which the server was loading its data.
	started := now.Add(time.Duration(1-info.number("Server", "uptime_in_seconds")) * time.Second)
	loaded := started.Add(time.Duration(info.number("Persistence", "aof_current_size")/slowestLoad) * time.Second)
	if loaded.After(c.firstAnswer) {
		return c.firstAnswer
	}
	return loaded
}

// number returns zero for a field that the server does not have.
func (info serverInfo) number(section, field string) int64 {
	n, _ := strconv.ParseInt(info[section][field], 10, 64)
	return n
}
