package replay

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// recheckEvery is how stale the knowledge of a server's settings may be.
const recheckEvery = time.Second

const orAccept = ", or accept the risk with accept_data_loss=true in the URL, or with replay.AcceptDataLoss"

// safety is what is known of how a server keeps its data. It comes from INFO,
// since managed services deny CONFIG. It is safe for concurrent use.
type safety struct {
	mu      sync.Mutex
	checked time.Time
	// replicatedRun is the run id of the server when it was last seen with a
	// replica. One that has lost its replica may be about to be replaced by it,
	// so it is not trusted alone. The replica, once promoted, has another id.
	replicatedRun string
	replicated    bool
}

// doubt makes the next check ask the server.
func (s *safety) doubt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checked = time.Time{}
}

// check reports whether writes must wait for a replica, or why they must not be made.
func (s *safety) check(ctx context.Context, c *redis.Client, acceptDataLoss bool) (replicated bool, err error) {
	s.mu.Lock()
	replicated, fresh := s.replicated, time.Since(s.checked) < recheckEvery
	s.mu.Unlock()
	if fresh {
		return replicated, nil
	}
	info := c.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	run, policy := info.Item("Server", "run_id"), info.Item("Memory", "maxmemory_policy")
	for name, value := range info.Val()["Replication"] {
		// A backup by redis-cli --rdb is listed too, but has no port.
		if strings.HasPrefix(name, "slave") && strings.Contains(value, "state=online") && !strings.Contains(value, "port=0,") {
			s.replicatedRun = run
		}
	}
	s.replicated = run != "" && run == s.replicatedRun
	switch {
	case info.Item("Server", "redis_mode") == "sentinel" || info.Item("Server", "server_mode") == "sentinel":
		return false, errors.New("it is a Sentinel: add master_name=NAME to the URL")
	case info.Item("Persistence", "loading") == "1":
		return false, errLoading
	case info.Item("Replication", "role") == "slave":
		return false, errors.New("it is a replica: connect to its master")
	case acceptDataLoss:
	case strings.HasPrefix(policy, "allkeys-"):
		return false, fmt.Errorf("%w, since its policy %s evicts any key: run `CONFIG SET maxmemory-policy noeviction`%s", ErrUnsafe, policy, orAccept)
	case !s.replicated && info.Item("Persistence", "aof_enabled") != "1":
		return false, fmt.Errorf("%w, since it has no append-only file and no replica: run `CONFIG SET appendonly yes` and `CONFIG REWRITE`%s", ErrUnsafe, orAccept)
	}
	s.checked = time.Now()
	return s.replicated, nil
}

var errLoading = errors.New("it is still loading its data")

// checkAll checks every master at the start, and waits for those that are loading.
func (s *servers) checkAll(ctx context.Context) error {
	check := func(ctx context.Context, c *redis.Client) error {
		server := s.server(c)
		for {
			err := server.breaker.Do(func() error {
				_, err := server.check(ctx, c, s.acceptDataLoss)
				return err
			})
			if err == nil {
				return nil
			}
			if !errors.Is(err, errLoading) || ctx.Err() != nil {
				return describe(c, err)
			}
			time.Sleep(replicaPatience / 10)
		}
	}
	_, err := interruptibly(ctx, func() (none struct{}, _ error) {
		switch client := s.client.(type) {
		case *redis.Client:
			if info := client.InfoMap(ctx, "cluster"); info.Item("Cluster", "cluster_enabled") == "1" {
				return none, describe(client, errClusterNode)
			}
			return none, check(ctx, client)
		case *redis.ClusterClient:
			if client.Options().ReadOnly {
				return none, errors.New("a store must not read from replicas: leave out ReadOnly, RouteByLatency and RouteRandomly")
			}
			return none, eachOwner(ctx, client, check)
		}
		return none, fmt.Errorf("a store needs a *redis.Client or a *redis.ClusterClient, and got a %T", s.client)
	})
	return err
}

var errClusterNode = errors.New("it is a node of a cluster: use a *redis.ClusterClient")
