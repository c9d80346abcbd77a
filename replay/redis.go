package replay

import (
	"context"
	_ "embed"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/opaque"
)

var (
	//go:embed claim.lua
	claimScript string
	//go:embed write.lua
	writeScript string
)

const scanCount = 256

// RedisOption configures [Redis].
type RedisOption struct{ acceptDataLoss bool }

// AcceptDataLoss lets a Redis be used although it has neither an append-only
// file nor a replica, or evicts keys. Messages may then be lost.
func AcceptDataLoss() RedisOption { return RedisOption{acceptDataLoss: true} }

// Redis returns the store on a client of a single server, a Sentinel group or a
// cluster. Closing the store leaves the client open. Give the client ContextTimeoutEnabled,
// or a server that has stopped answering is noticed only after its ReadTimeout and retries.
//
// A server that would lose data is refused with [ErrUnsafe]. Once a server has
// been seen with a replica, a write to it counts only when a replica has it.
func Redis(ctx context.Context, client redis.UniversalClient, options ...RedisOption) (Store, error) {
	servers := newServers(client, slices.Contains(options, AcceptDataLoss()))
	if err := servers.checkAll(ctx); err != nil {
		return nil, err
	}
	return &redisStore{servers: servers, close: func() error { return nil }}, nil
}

// redisStore keeps a partition in two hashes with one hash tag: its fence and its
// entries. A set for each topology lists the partitions that were ever claimed.
type redisStore struct {
	*servers
	close func() error
}

var escapeTag = strings.NewReplacer("%", "%25", "{", "%7B", "}", "%7D", ":", "%3A").Replace

func indexKey(topology string) string { return "holdfast:{" + escapeTag(topology) + "}:partitions" }

func partitionKeys(p Partition) (fence, entries string) {
	prefix := "holdfast:{" + escapeTag(p.Topology) + ":" + escapeTag(p.Name) + "}:"
	return prefix + "fence", prefix + "entries"
}

func (r *redisStore) list(ctx context.Context, p Partition) error {
	// A script that removes first is let through when Redis is out of memory, and
	// always has something for a replica to confirm.
	const relist = "redis.call('SREM', KEYS[1], ARGV[1]) return redis.call('SADD', KEYS[1], ARGV[1])"
	_, err := r.script(ctx, relist, []string{indexKey(p.Topology)}, 0, p.Name)
	return err
}

func (r *redisStore) Claim(ctx context.Context, p Partition, token string) (epoch uint64, err error) {
	fence, _ := partitionKeys(p)
	err = breaker.Persist(ctx, func() error {
		if err := r.list(ctx, p); err != nil {
			return err
		}
		n, err := r.script(ctx, claimScript, []string{fence}, 0, token)
		epoch = uint64(n)
		return err
	})
	return epoch, err
}

func (r *redisStore) Write(ctx context.Context, p Partition, w Write) error {
	if w.Restore {
		if err := r.list(ctx, p); err != nil {
			return err
		}
	}
	args, bytes := append(make([]any, 0, 6+len(w.Deletes)+2*len(w.Puts)), w.Epoch, w.Token, w.Seq, w.Restore, w.Clear, len(w.Deletes)), 0
	for _, key := range w.Deletes {
		args = append(args, key)
	}
	for _, e := range w.Puts {
		args, bytes = append(args, e.Key, e.Value), bytes+len(e.Value)
	}
	fence, entries := partitionKeys(p)
	verdict, err := r.script(ctx, writeScript, []string{fence, entries}, bytes+100*len(args), args...)
	if err != nil {
		return err
	}
	return [...]error{nil, ErrFenced, ErrRolledBack}[verdict]
}

func (r *redisStore) Get(ctx context.Context, p Partition, keys ...string) ([][]byte, error) {
	values := make([][]byte, len(keys))
	if len(keys) == 0 {
		return values, nil
	}
	_, entries := partitionKeys(p)
	found, err := read(ctx, r.servers, entries, func(ctx context.Context, c *redis.Client) ([]any, error) {
		return c.HMGet(ctx, entries, keys...).Result()
	})
	for i, value := range found {
		if text, ok := value.(string); ok {
			values[i] = []byte(text)
		}
	}
	return values, err
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace

func (r *redisStore) Scan(ctx context.Context, p Partition, prefix string) iter.Seq2[Entry, error] {
	_, entries := partitionKeys(p)
	return func(yield func(Entry, error) bool) {
		seen := map[string]bool{} // HSCAN may return a field twice
		for cursor, run := uint64(0), ""; ; {
			page, err := r.scanPage(ctx, entries, prefix, cursor)
			if err != nil {
				yield(Entry{}, err)
				return
			}
			// A cursor means something else to another process, which would skip entries.
			done := page.cursor == 0
			if cursor != 0 && page.run != run {
				done, page.cursor = false, 0
			}
			cursor, run = page.cursor, page.run
			for pair := range slices.Chunk(page.pairs, 2) {
				if !seen[pair[0]] && !yield(Entry{pair[0], []byte(pair[1])}, nil) {
					return
				}
				seen[pair[0]] = true
			}
			if done {
				return
			}
		}
	}
}

type scanPage struct {
	pairs  []string
	cursor uint64
	// run is the id of the server process that answered.
	run string
}

func (r *redisStore) scanPage(ctx context.Context, key, prefix string, cursor uint64) (scanPage, error) {
	return read(ctx, r.servers, key, func(ctx context.Context, c *redis.Client) (page scanPage, err error) {
		pipe := c.Pipeline()
		info, scan := redis.NewInfoCmd(ctx, "info", "server"), pipe.HScan(ctx, key, cursor, escapeGlob(prefix)+"*", scanCount)
		if err = pipe.Process(ctx, info); err == nil {
			_, err = pipe.Exec(ctx)
		}
		page.pairs, page.cursor = scan.Val()
		page.run = info.Item("Server", "run_id")
		return page, err
	})
}

func (r *redisStore) Partitions(ctx context.Context, topology string) (names []string, err error) {
	index := indexKey(topology)
	listed, err := read(ctx, r.servers, index, func(ctx context.Context, c *redis.Client) ([]string, error) {
		return c.SMembers(ctx, index).Result()
	})
	if err != nil || len(listed) == 0 {
		return nil, err
	}
	replies, err := read(ctx, r.servers, index, func(ctx context.Context, _ *redis.Client) ([]redis.Cmder, error) {
		return r.client.Pipelined(ctx, func(pipe redis.Pipeliner) error {
			for _, name := range listed {
				_, entries := partitionKeys(Partition{topology, name})
				pipe.Exists(ctx, entries)
			}
			return nil
		})
	})
	for i, reply := range replies {
		if reply.(*redis.IntCmd).Val() > 0 {
			names = append(names, listed[i])
		}
	}
	return names, err
}

func (r *redisStore) Topologies(ctx context.Context) (names []string, err error) {
	var mu sync.Mutex
	prefix, suffix, _ := strings.Cut(indexKey("*"), "*")
	err = r.eachMaster(ctx, func(ctx context.Context, c *redis.Client) error {
		keys := c.Scan(ctx, 0, prefix+"*"+suffix, scanCount).Iterator()
		for key := range keys.Vals(ctx) {
			name, err := url.PathUnescape(strings.TrimSuffix(strings.TrimPrefix(key, prefix), suffix))
			if mu.Lock(); err == nil && !slices.Contains(names, name) {
				names = append(names, name)
			}
			mu.Unlock()
		}
		return keys.Err()
	})
	return names, err
}

func (r *redisStore) Owner(ctx context.Context, p Partition) (uint64, string, error) {
	key, _ := partitionKeys(p)
	fence, err := read(ctx, r.servers, key, func(ctx context.Context, c *redis.Client) (map[string]string, error) {
		return c.HGetAll(ctx, key).Result()
	})
	epoch, _ := strconv.ParseUint(fence["epoch"], 10, 64) // with no fence it is zero
	return epoch, fence["token"], err
}

func (r *redisStore) Redis() *opaque.Redis { return opaque.Hide(r.client) }

func (r *redisStore) Close() error {
	if err := r.close(); err != nil {
		return fmt.Errorf("redis: %w", err)
	}
	return nil
}
