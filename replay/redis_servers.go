package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/breaker"
)

const (
	// A write has writePatience to be answered, and more for its size. A resend
	// is harmless, and a short wait finds a server that is back the sooner.
	writePatience   = time.Second
	slowestPerByte  = 200 * time.Nanosecond
	replicaPatience = 500 * time.Millisecond
)

var errNoReplica = errors.New("no replica has confirmed the write: bring one back, or restart the worker to rely on the append-only file")

// servers routes calls to the master that has their key. It picks the server
// itself, so that a write and its WAIT share one connection.
type servers struct {
	client         redis.UniversalClient
	acceptDataLoss bool
	routing        *breaker.Breaker
	known          sync.Map // from an address to its *server
}

// server is one master, or for a Sentinel group whichever is the master now.
type server struct {
	breaker *breaker.Breaker
	safety
}

func newServers(client redis.UniversalClient, acceptDataLoss bool) *servers {
	return &servers{client: client, acceptDataLoss: acceptDataLoss, routing: breaker.New()}
}

func (s *servers) server(c *redis.Client) *server {
	known, ok := s.known.Load(c.Options().Addr)
	if !ok {
		known, _ = s.known.LoadOrStore(c.Options().Addr, &server{breaker: breaker.New()})
	}
	return known.(*server)
}

// Breakers returns the state of each server's breaker, for the worker's status.
func (s *servers) Breakers() map[string]string {
	states := map[string]string{}
	for address, known := range s.known.Range {
		states[address.(string)] = known.(*server).breaker.State()
	}
	return states
}

func (s *servers) eachMaster(ctx context.Context, do func(context.Context, *redis.Client) error) error {
	guarded := func(ctx context.Context, c *redis.Client) error {
		if err := s.server(c).breaker.Do(func() error { return do(ctx, c) }); err != nil {
			return describe(c, err)
		}
		return nil
	}
	if cluster, ok := s.client.(*redis.ClusterClient); ok {
		return eachOwner(ctx, cluster, guarded)
	}
	return guarded(ctx, s.client.(*redis.Client))
}

// eachOwner is ForEachMaster for the masters that have slots. After a failover, Redis goes on listing the one that failed.
func eachOwner(ctx context.Context, cluster *redis.ClusterClient, do func(context.Context, *redis.Client) error) error {
	return cluster.ForEachMaster(ctx, func(ctx context.Context, c *redis.Client) error {
		err := do(ctx, c)
		if err == nil {
			return nil
		}
		shards, _ := cluster.ClusterShards(ctx).Result() // without them, the error stands
		isIt := func(n redis.Node) bool {
			return net.JoinHostPort(n.Endpoint, fmt.Sprint(cmp.Or(n.Port, n.TLSPort))) == c.Options().NodeAddress
		}
		if slices.ContainsFunc(shards, func(s redis.ClusterShard) bool { return len(s.Slots) == 0 && slices.ContainsFunc(s.Nodes, isIt) }) {
			return nil
		}
		return err
	})
}

// call runs do on the master of a key, behind that server's breaker.
func call[T any](ctx context.Context, s *servers, key string, do func(*redis.Client, *server) (T, error)) (T, error) {
	return interruptibly(ctx, func() (result T, err error) {
		c, single := s.client.(*redis.Client)
		if !single {
			cluster := s.client.(*redis.ClusterClient)
			defer func() {
				if err != nil {
					cluster.ReloadState(ctx) // the slot may have moved
				}
			}()
			if err = s.routing.Do(func() (err error) { c, err = cluster.MasterForKey(ctx, key); return err }); err != nil {
				return result, fmt.Errorf("redis cluster: %w", err)
			}
		}
		server := s.server(c)
		if err = server.breaker.Do(func() (err error) { result, err = do(c, server); return err }); err != nil {
			server.doubt()
			return *new(T), describe(c, err)
		}
		return result, nil
	})
}

// interruptibly returns when ctx ends, which does not interrupt a read of go-redis.
func interruptibly[T any](ctx context.Context, do func() (T, error)) (T, error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = do()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}

// script runs a script that writes, and returns once the write is safe. It sends
// the source each time, since a pipeline cannot recover from NOSCRIPT.
func (s *servers) script(ctx context.Context, source string, keys []string, bytes int, args ...any) (int64, error) {
	return call(ctx, s, keys[0], func(c *redis.Client, server *server) (int64, error) {
		patience := writePatience + time.Duration(bytes)*slowestPerByte
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		replicated, err := server.check(ctx, c, s.acceptDataLoss)
		if err != nil {
			return 0, err
		}
		pipe := c.Pipeline()
		result := pipe.Eval(ctx, source, keys, args...)
		var confirmed *redis.Cmd
		if replicated {
			confirmed = pipe.Do(ctx, "wait", 1, (patience - writePatience + replicaPatience).Milliseconds())
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return 0, err
		}
		if replicated {
			// A WAIT that times out is no error.
			if replicas, err := confirmed.Int(); err != nil || replicas < 1 {
				return 0, cmp.Or(err, errNoReplica)
			}
		}
		return result.Int64()
	})
}

func read[T any](ctx context.Context, s *servers, key string, do func(context.Context, *redis.Client) (T, error)) (result T, err error) {
	err = breaker.Persist(ctx, func() (err error) {
		result, err = call(ctx, s, key, func(c *redis.Client, _ *server) (T, error) { return do(ctx, c) })
		return err
	})
	return result, err
}

func describe(c *redis.Client, err error) error {
	name := "at " + c.Options().Addr
	if c.Options().Addr == "FailoverClient" {
		name = "through Sentinel"
	}
	if redis.IsAuthError(err) {
		return fmt.Errorf("redis %s: the user or the password is wrong or missing: %w", name, err)
	}
	return fmt.Errorf("redis %s: %w", name, err)
}
