package replay

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/redisroute"
)

// servers is the masters behind a client, with what is known of each.
type servers struct {
	client         redis.UniversalClient
	acceptDataLoss bool
	known          sync.Map // from an address to its *server
}

// maxWrites is how many writes a server is sent at once. It is the number of idle connections that [clientDefaults]
// keep. Thousands of partitions would otherwise dial for each write, and time out while they wait for each other.
const maxWrites = 64

// server is one master, or for a Sentinel group whichever is the master now.
type server struct {
	breaker *breaker.Breaker
	safety
	// transfer is the time that a write is given for its size, and replication the time for its replica.
	transfer, replication adaptiveTimeout
	// writes has an element for each write that is under way.
	writes chan struct{}
	// lacksTransactions says that the server or its ACL has refused a [directWrite].
	lacksTransactions atomic.Bool
}

func newServers(client redis.UniversalClient, acceptDataLoss bool) *servers {
	return &servers{client: client, acceptDataLoss: acceptDataLoss}
}

func (s *servers) server(c *redis.Client) *server {
	known, ok := s.known.Load(c.Options().Addr)
	if !ok {
		fresh := &server{breaker: breaker.New(), writes: make(chan struct{}, maxWrites)}
		known, _ = s.known.LoadOrStore(c.Options().Addr, fresh)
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
		hasItWithNoSlots := func(s redis.ClusterShard) bool { return len(s.Slots) == 0 && slices.ContainsFunc(s.Nodes, isIt) }
		if slices.ContainsFunc(shards, hasItWithNoSlots) {
			return nil
		}
		return err
	})
}

// callKind says whether a call counts among a server's [maxWrites].
type callKind bool

const (
	writing callKind = true
	reading callKind = false
)

// call runs do on the master of a key, behind that server's breaker.
func call[T any](
	ctx context.Context, s *servers, key string, kind callKind, do func(redisroute.Node, *server) (T, error),
) (T, error) {
	return interruptibly(ctx, func() (result T, _ error) {
		err := redisroute.Call(ctx, s.client, key, func(node redisroute.Node) error {
			server := s.server(node.Client)
			if kind == writing { // before the breaker, so that those who wait fail fast once it has opened
				select {
				case server.writes <- struct{}{}:
					defer func() { <-server.writes }()
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			err := server.breaker.Do(func() (err error) {
				result, err = do(node, server)
				return err
			})
			if err == nil {
				return nil
			}
			if !redisroute.IsRedirection(err) {
				server.doubt()
			}
			return describe(node.Client, err)
		})
		if err != nil {
			return *new(T), err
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

// read is call for what changes nothing, and outlasts a short outage.
func read[T any](ctx context.Context, s *servers, key string, do func(redisroute.Node) (T, error)) (result T, err error) {
	err = breaker.Persist(ctx, func() (err error) {
		result, err = call(ctx, s, key, reading, func(node redisroute.Node, _ *server) (T, error) { return do(node) })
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
