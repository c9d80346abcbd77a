package replay

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/redisroute"
)

// RedisOption configures [Redis].
type RedisOption struct{ acceptDataLoss bool }

// AcceptDataLoss lets a Redis be used although it has neither an append-only
// file nor a replica, evicts keys, or has a replica but no WAIT. Messages may then be lost.
func AcceptDataLoss() RedisOption { return RedisOption{acceptDataLoss: true} }

// Redis returns the store on a client of a single server, a Sentinel group or a
// cluster. Closing the store leaves the client open. Give the client ContextTimeoutEnabled,
// or a server that has stopped answering is noticed only after its ReadTimeout and retries.
//
// A server that would lose data is refused with [ErrUnsafe], and one older than Redis 7.0 by its version.
// Once a server has been seen with a replica, a write to it counts only when a replica has it.
func Redis(ctx context.Context, client redis.UniversalClient, options ...RedisOption) (Store, error) {
	servers := newServers(client, slices.Contains(options, AcceptDataLoss()))
	if err := servers.checkAll(ctx); err != nil {
		return nil, err
	}
	return &redisStore{servers: servers, index: redisIndex{servers}, close: func() error { return nil }}, nil
}

// redisStore keeps a partition in two hashes with one hash tag: its fence and its entries.
type redisStore struct {
	*servers
	index redisIndex
	close func() error
}

var escapeTag = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D", ":", "%3A").Replace

func partitionKeys(p Partition) (fence, entries string) {
	prefix := "holdfast:{" + escapeTag(p.Topology) + ":" + escapeTag(p.Name) + "}:"
	return prefix + "fence", prefix + "entries"
}

func (r *redisStore) Partitions(ctx context.Context, topology string) (names []string, err error) {
	// Those that were removed are asked too, since a node of a cluster may have lost their last writes.
	listed, err := r.index.names(ctx, topology)
	if err != nil || len(listed) == 0 {
		return nil, err
	}
	return read(ctx, r.servers, indexKey(topology), func(node redisroute.Node) (names []string, err error) {
		exists := make([]*redis.IntCmd, len(listed))
		queue := func(pipe redis.Pipeliner) {
			for i, name := range listed {
				_, entries := partitionKeys(Partition{topology, name})
				exists[i] = pipe.Exists(ctx, entries)
			}
		}
		if node.Clustered { // the partitions are spread over all its nodes
			pipe := r.client.Pipeline()
			queue(pipe)
			_, err = pipe.Exec(ctx)
		} else {
			err = node.Read(ctx, queue)
		}
		for i, name := range listed {
			if exists[i].Val() > 0 {
				names = append(names, name)
			}
		}
		return names, err
	})
}

func (r *redisStore) Topologies(ctx context.Context) ([]string, error) {
	return r.index.topologies(ctx)
}

func (r *redisStore) Owner(ctx context.Context, p Partition) (uint64, string, error) {
	key, _ := partitionKeys(p)
	fence, err := read(ctx, r.servers, key, func(node redisroute.Node) ([]any, error) {
		var fields *redis.SliceCmd
		err := node.Read(ctx, func(pipe redis.Pipeliner) { fields = pipe.HMGet(ctx, key, "epoch", "token") })
		return fields.Val(), err
	})
	if err != nil {
		return 0, "", err
	}
	epochText, hasFence := fence[0].(string)
	if !hasFence {
		epoch, err := r.index.removedAt(ctx, p)
		return epoch, "", err
	}
	token, _ := fence[1].(string)
	epoch, _ := strconv.ParseUint(epochText, 10, 64) // a script has written it
	return epoch, token, nil
}

func (r *redisStore) Groups() Groups { return redisGroups{r.client} }

func (r *redisStore) Close() error {
	if err := r.close(); err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	return nil
}
