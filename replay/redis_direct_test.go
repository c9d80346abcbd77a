package replay_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
)

// beforeCommit calls a function before each pipeline of a client that writes in a transaction.
type beforeCommit func()

func (beforeCommit) DialHook(next redis.DialHook) redis.DialHook          { return next }
func (beforeCommit) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (do beforeCommit) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		if commands[0].Name() == "multi" && commands[1].Name() != "exec" {
			do()
		}
		return next(ctx, commands)
	}
}

// hookedStore returns a store on a client with the default retries of go-redis.
func hookedStore(t *testing.T, s *redisserver.Server, hook redis.Hook) replay.Store {
	t.Helper()
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	t.Cleanup(func() { must(t, client.Close()) })
	client.AddHook(hook)
	store, err := replay.Redis(t.Context(), client)
	must(t, err)
	return store
}

// callsOf returns how often a server has run a command.
func callsOf(t *testing.T, s *redisserver.Server, command string) string {
	t.Helper()
	stats := s.Client.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_"+command)
	calls, _, _ := strings.Cut(strings.TrimPrefix(stats, "calls="), ",")
	return calls
}

func largeWrite(prefix string) replay.Write { return filled(prefix, 2, 100<<10) }

func TestALargeWriteStaysOutOfLuaAndKeepsItsPlaceInTheSequence(t *testing.T) {
	t.Parallel()
	s := redisserver.ForTest(t)
	o := claimNew(t, open(t, s.URL()))
	must(t, o.send(1, put("old", "v")))
	scripts := callsOf(t, s, "eval")
	w := largeWrite("k")
	w.Deletes = []string{"old", "k0"}
	must(t, o.send(1, w))
	if after := callsOf(t, s, "eval"); after != scripts {
		t.Errorf("there were %s scripts, and then %s", scripts, after)
	}
	must(t, o.send(0, largeWrite("a resend")))
	wantError(t, o.send(2, largeWrite("after a gap")), replay.ErrRolledBack)
	claim(t, o.store, o.p)
	wantError(t, o.send(1, largeWrite("stale")), replay.ErrFenced)
	o.wantStored(applied(nil, largeWrite("k")))
}

func TestALargeWriteIsFencedByAClaimThatComesAfterItsCheck(t *testing.T) {
	t.Parallel()
	s := redisserver.ForTest(t)
	var o *owner
	o = claimNew(t, hookedStore(t, s, beforeCommit(func() { claim(t, o.store, o.p) })))
	o.want(o.send(1, largeWrite("k")), replay.ErrFenced, "map[]")
}

func TestATransactionThatRedisRefusesIsNotSentAgainUnwatched(t *testing.T) {
	t.Parallel()
	s := redisserver.ForTest(t)
	refuse := beforeCommit(func() { must(t, s.Do("CONFIG", "SET", "min-replicas-to-write", 1)) })
	o := claimNew(t, hookedStore(t, s, refuse))
	wantError(t, o.send(1, largeWrite("k")), nil, "NOREPLICAS")
	if calls := callsOf(t, s, "multi"); calls != "2" {
		t.Errorf("there were %s transactions, want an empty one and one that writes", calls)
	}
}

func TestALargeWriteNeedsNoRightToTransactions(t *testing.T) {
	t.Parallel()
	for _, denied := range []string{"@transaction", "multi", "exec", "watch"} {
		s := redisserver.ForTest(t, "user worker on >pw ~* +@all -"+denied)
		o := claimNew(t, open(t, fmt.Sprint("redis://worker:pw@", s.Addr)))
		for _, prefix := range []string{"a", "b"} {
			must(t, o.send(1, largeWrite(prefix)))
		}
		o.wantStored(applied(applied(nil, largeWrite("a")), largeWrite("b")))
	}
}

func TestALargeWriteOfOneRequestToAFullRedisWaitsUnlessItFreesSomething(t *testing.T) {
	t.Parallel()
	s := redisserver.ForTest(t)
	o, w := claimNew(t, open(t, s.URL())), largeWrite("k")
	must(t, s.Do("CONFIG", "SET", "maxmemory", 1))
	wantError(t, o.send(1, w), nil, "OOM")
	w.Deletes = []string{"any"}
	must(t, o.send(1, w))
	must(t, s.Do("CONFIG", "SET", "maxmemory", 0))
	o.wantStored(applied(nil, w))
}

func TestALargeWriteCountsOnlyOnceAReplicaHasIt(t *testing.T) {
	t.Parallel()
	master := redisserver.ForTest(t)
	link := redisserver.ProxyForTest(t, master, redisserver.Service{})
	redisserver.ReplicaForTest(t, link.Addr)
	o := claimNew(t, open(t, master.URL()))
	resume := link.Pause()
	defer resume()
	wantError(t, o.send(1, largeWrite("k")), nil, "replica")

	// There and back, this is more than a replica is first given.
	link.Delay(350 * time.Millisecond)
	resume()
	must(t, redisserver.Await(func() bool { return o.send(1, largeWrite("k")) == nil }))
}
