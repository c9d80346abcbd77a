package replay_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
)

func TestRemovedPartitionsLeaveNoKeyInRedisAndTheirOwnersStayFenced(t *testing.T) {
	server := redisserver.ForTest(t)
	store := open(t, server.URL())
	stale := claim(t, store, replay.Partition{Topology: "t", Name: "first"})
	lasting := claim(t, store, replay.Partition{Topology: "t", Name: "lasting"})
	must(t, claim(t, store, stale.p).send(1, lastWrite))
	for run := range 1400 {
		must(t, claim(t, store, replay.Partition{Topology: "t", Name: fmt.Sprint(run)}).send(1, lastWrite))
	}

	restore := put("k", "v")
	restore.Restore = true
	stale.want(stale.send(1, restore), replay.ErrFenced, "map[]")
	// A partition that Redis has lost is not taken for one that was removed, however old its claim.
	must(t, server.Client.Del(t.Context(), "holdfast:{t:lasting}:fence").Err())
	lasting.want(lasting.send(1, put("k", "v")), replay.ErrRolledBack, "map[]")
	lasting.want(lasting.send(1, restore), nil, "map[k:v]")
	must(t, lasting.send(1, lastWrite))

	const index = "holdfast:{t}:epochs"
	keys := server.Client.Keys(t.Context(), "*").Val()
	if names := server.Client.HLen(t.Context(), index).Val(); !slices.Equal(keys, []string{index}) || names > 1280 {
		t.Errorf("Redis has the keys %q, and %d names in the index", keys, names)
	}
}

func TestOnlyADisposableViewExpires(t *testing.T) {
	server := redisserver.ForTest(t)
	registry := open(t, server.URL()).Groups().Registry("t", "run")
	known := ""
	for i, proposal := range []replay.Proposal{
		{Members: []replay.WorkerID{1}}, {Disposable: true}, {Members: []replay.WorkerID{2}}, {}, {Disposable: true}, {},
	} {
		proposal.Token = fmt.Sprint(i)
		proposal.View = []byte("view")
		_, err := registry.Exchange(t.Context(), replay.Heartbeat{Known: known, Proposal: &proposal})
		must(t, err)
		known = proposal.Token
		if ttl := server.Client.TTL(t.Context(), "holdfast:{t:run:group}:view").Val(); ttl > 0 != proposal.Disposable {
			t.Errorf("proposal %d: the view has %v to live", i, ttl)
		}
	}
}

func TestTheIndexOfVersion1CountsUntilItsPartitionsAreRemoved(t *testing.T) {
	server := redisserver.ForTest(t)
	must(t, server.Client.SAdd(t.Context(), "holdfast:{t}:partitions", "old").Err())
	must(t, server.Client.HSet(t.Context(), "holdfast:{t:old}:entries", "k", "v").Err())
	store := open(t, server.URL())
	topologies, err := store.Topologies(t.Context())
	must(t, err)
	names, err := store.Partitions(t.Context(), "t")
	must(t, err)
	if fmt.Sprint(topologies, names) != "[t] [old]" {
		t.Errorf("got topologies %q and partitions %q", topologies, names)
	}
	must(t, claim(t, store, replay.Partition{Topology: "t", Name: "old"}).send(1, lastWrite))
	if keys := server.Client.Keys(t.Context(), "*").Val(); len(keys) != 1 {
		t.Errorf("Redis has the keys %q", keys)
	}
}
