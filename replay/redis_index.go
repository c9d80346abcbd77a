package replay

import (
	"cmp"
	"context"
	_ "embed"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/redisroute"
)

var (
	//go:embed list.lua
	listScript string
	//go:embed unlist.lua
	unlistScript string
)

const (
	// keptRemovals is how many removed partitions a topology's index knows by name, at least.
	keptRemovals = 1024
	// floorField is the field of an index that stands for all partitions which it does not know by name.
	floorField = ""
	scanCount  = 256
)

// redisIndex lists the partitions of each topology, in a hash. A partition's value is its latest
// epoch, which is negated once the partition has been removed. That fences its owners in the stead of its fence.
//
// Version 1 lists partitions in a plain set, which counts too, and loses each name as that is removed.
type redisIndex struct{ servers *servers }

func indexKey(topology string) string { return "holdfast:{" + escapeTag(topology) + "}:epochs" }

func indexKeyV1(topology string) string { return "holdfast:{" + escapeTag(topology) + "}:partitions" }

var anyIndexKey = regexp.MustCompile(`^holdfast:\{([^:]*)\}:(?:epochs|partitions)$`)

// list notes a claim, and returns zero. If the partition may have been
// removed at the claim's epoch or a later one, it returns that one instead.
func (x redisIndex) list(ctx context.Context, p Partition, epoch uint64) (removedAt uint64, _ error) {
	n, err := x.servers.script(ctx, listScript, []string{indexKey(p.Topology)}, 0, p.Name, epoch, keptRemovals)
	return uint64(n), err
}

// unlist notes that the owner with an epoch has removed the partition, unless a later one has claimed it.
func (x redisIndex) unlist(ctx context.Context, p Partition, epoch uint64) error {
	const unlistV1 = `return redis.call('SREM', KEYS[1], ARGV[1])`
	if _, err := x.servers.script(ctx, unlistV1, []string{indexKeyV1(p.Topology)}, 0, p.Name); err != nil {
		return err
	}
	_, err := x.servers.script(ctx, unlistScript, []string{indexKey(p.Topology)}, 0, p.Name, epoch)
	return err
}

// removedAt returns the highest epoch at which the partition may have been removed, or zero.
func (x redisIndex) removedAt(ctx context.Context, p Partition) (uint64, error) {
	key := indexKey(p.Topology)
	values, err := read(ctx, x.servers, key, func(node redisroute.Node) ([]any, error) {
		var values *redis.SliceCmd
		err := node.Read(ctx, func(pipe redis.Pipeliner) { values = pipe.HMGet(ctx, key, p.Name, floorField) })
		return values.Val(), err
	})
	if err != nil {
		return 0, err
	}
	text, _ := cmp.Or(values...).(string)
	value, _ := strconv.ParseInt(text, 10, 64) // with neither field it is zero
	return uint64(max(-value, 0)), nil
}

// names returns the partitions that a topology has, and some that were removed.
func (x redisIndex) names(ctx context.Context, topology string) ([]string, error) {
	// A name that leaves the set of version 1 is in the index by then, so the set is read first.
	earlier, err := x.members(ctx, indexKeyV1(topology), func(pipe redis.Pipeliner, key string) *redis.StringSliceCmd {
		return pipe.SMembers(ctx, key)
	})
	if err != nil {
		return nil, err
	}
	names, err := x.members(ctx, indexKey(topology), func(pipe redis.Pipeliner, key string) *redis.StringSliceCmd {
		return pipe.HKeys(ctx, key)
	})
	if err != nil {
		return nil, err
	}
	names = append(names, earlier...)
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == floorField }), nil
}

func (x redisIndex) members(
	ctx context.Context, key string, queue func(pipe redis.Pipeliner, key string) *redis.StringSliceCmd,
) ([]string, error) {
	return read(ctx, x.servers, key, func(node redisroute.Node) ([]string, error) {
		var members *redis.StringSliceCmd
		err := node.Read(ctx, func(pipe redis.Pipeliner) { members = queue(pipe, key) })
		return members.Val(), err
	})
}

// topologies returns those that have an index.
func (x redisIndex) topologies(ctx context.Context) (names []string, err error) {
	var mu sync.Mutex
	err = x.servers.eachMaster(ctx, func(ctx context.Context, c *redis.Client) error {
		keys := c.Scan(ctx, 0, "holdfast:{*}:*", scanCount).Iterator()
		for key := range keys.Vals(ctx) {
			match := anyIndexKey.FindStringSubmatch(key)
			if match == nil {
				continue
			}
			name, err := url.PathUnescape(match[1])
			mu.Lock()
			if err == nil && !slices.Contains(names, name) {
				names = append(names, name)
			}
			mu.Unlock()
		}
		return keys.Err()
	})
	return names, err
}
