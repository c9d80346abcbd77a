package replay_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
)

func TestAServerWithAReplicaAndNoWAIT(t *testing.T) {
	t.Parallel()
	for _, config := range []string{`rename-command WAIT ""`, "user default on nopass ~* &* +@all -wait"} {
		master := redisserver.ForTest(t, config)
		redisserver.ReplicaForTest(t, master.Addr)
		wantError(t, refusal(t, master.URL()), replay.ErrUnsafe, "WAIT", "accept_data_loss=true")
		works(t, open(t, master.URL()+"?accept_data_loss=true"))
	}
}

func TestAnOldServerIsRefusedByItsVersion(t *testing.T) {
	t.Parallel()
	proxy := redisserver.ProxyForTest(t, redisserver.ForTest(t), redisserver.Service{MajorVersion: 6})
	for _, query := range []string{"", "?accept_data_loss=true"} {
		wantError(t, refusal(t, proxy.URL()+query), nil, "version 6.", "7.0 or later")
	}
}

func TestAReplicaThatLagsIsNamedAndWaitedFor(t *testing.T) {
	t.Parallel()
	master := redisserver.ForTest(t)
	link := redisserver.ProxyForTest(t, master, redisserver.Service{})
	replica := redisserver.ReplicaForTest(t, link.Addr)
	o := claimNew(t, open(t, master.URL()))

	resume := link.Pause()
	defer resume()
	var err error
	must(t, redisserver.Await(func() bool {
		err = o.send(1, put("k", "v"))
		return strings.Contains(fmt.Sprint(err), "no replica has confirmed")
	}))
	wantError(t, err, nil, "bytes behind", "between workers")
	if strings.Contains(err.Error(), "bring one back") {
		t.Errorf("the replica is there: %v", err)
	}

	// There and back, this is more than a replica is first given, and each resend must be confirmed anew.
	link.Delay(350 * time.Millisecond)
	resume()
	must(t, redisserver.Await(func() bool { return o.send(1, put("k", "v")) == nil }))

	replica.Kill()
	must(t, redisserver.Await(func() bool { return strings.Contains(fmt.Sprint(o.send(1, put("k", "v"))), "bring one back") }))
}

func TestAConnectionToAFormerMasterIsNotBelieved(t *testing.T) {
	t.Parallel()
	former := redisserver.ForTest(t)
	promoted := redisserver.ReplicaForTest(t, former.Addr)
	address := redisserver.ProxyForTest(t, former, redisserver.Service{})
	reader, writer := claimNew(t, open(t, address.URL())), claimNew(t, open(t, address.URL()))
	must(t, reader.send(1, put("k", "old")))
	reader.wantStored(map[string]string{"k": "old"})

	// The former master follows a link that carries nothing yet, so it falls behind.
	link := redisserver.ProxyForTest(t, promoted, redisserver.Service{})
	defer link.Pause()()
	host, port, _ := strings.Cut(link.Addr, ":")
	must(t, promoted.Do("replicaof", "no", "one"))
	must(t, former.Do("replicaof", host, port))
	address.MoveTo(promoted)

	must(t, claim(t, open(t, promoted.URL()), reader.p).send(1, put("k", "new")))
	reader.wantStored(map[string]string{"k": "new"})
	must(t, redisserver.Await(func() bool { return writer.send(1, put("k", "v")) == nil }))
}

func TestWorkGoesOnWhileASlotIsMigrated(t *testing.T) {
	t.Parallel()
	g := redisserver.GroupForTest(t, redisserver.StartLopsidedCluster, 2)
	store := open(t, g.URL)
	bystander := claim(t, store, replay.Partition{Topology: "bystander", Name: "p"})
	begin := func(key string) redisserver.Migration {
		migration, err := redisserver.BeginMigration(key, g.Servers[0], g.Servers[1])
		must(t, err)
		return migration
	}
	// exercise makes every kind of write that empties the partition on its way.
	exercise := func(p replay.Partition) *owner {
		t.Helper()
		o := claim(t, store, p)
		o.want(o.send(1, replay.Write{Clear: true, Puts: put("a", "1").Puts}), nil, "map[a:1]")
		o.want(o.send(0, put("a", "a resend")), nil, "map[a:1]")
		o.want(o.send(1, replay.Write{Deletes: []string{"a"}, Puts: put("b", "2").Puts}), nil, "map[b:2]")
		direct := largeWrite("direct/")
		direct.Deletes = []string{"b"}
		must(t, o.send(1, direct))
		o.wantStored(applied(nil, direct))
		restore := filled("large/", 2, 3<<20)
		restore.Restore, restore.Clear = true, true
		must(t, o.send(3, restore))
		o.wantStored(applied(nil, restore))
		o.want(o.send(1, replay.Write{Deletes: keysOf(restore), Puts: put("c", "3").Puts}), nil, "map[c:3]")
		if epoch, _, err := store.Owner(t.Context(), p); err != nil || epoch != o.last.Epoch {
			t.Fatalf("the owner has epoch %d, want %d: %v", epoch, o.last.Epoch, err)
		}
		if names, err := store.Partitions(t.Context(), p.Topology); err != nil || len(names) != 1 {
			t.Fatalf("the partitions are %q: %v", names, err)
		}
		return o
	}

	for _, order := range [][2]string{{"fence", "entries"}, {"entries", "fence"}} {
		p := replay.Partition{Topology: order[0], Name: "p"}
		prefix, index := "holdfast:{"+p.Topology+":p}:", "holdfast:{"+p.Topology+"}:epochs"
		exercise(p)
		migration, indexMigration := begin(prefix), begin(index)
		o := exercise(p)

		// No script can reach keys on two nodes. The write waits, and holds up no other.
		must(t, migration.Move(prefix+order[0]))
		for range 5 {
			wantError(t, o.send(1, replay.Write{Clear: true}), nil, "TRYAGAIN")
		}
		wantError(t, o.send(1, largeWrite("direct/")), nil, "TRYAGAIN")
		must(t, bystander.send(1, put("k", "v")))
		o.want(nil, nil, "map[c:3]")

		must(t, migration.Move(prefix+order[1]))
		must(t, indexMigration.Move(index))
		o.want(o.send(1, replay.Write{Clear: true}), nil, "map[]")
		exercise(p)
		must(t, migration.Finish())
		must(t, indexMigration.Finish())
		exercise(p)
	}

	begin("holdfast:{new:p}:")
	exercise(replay.Partition{Topology: "new", Name: "p"})
}
