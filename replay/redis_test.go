package replay_test

import (
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
)

func works(t *testing.T, store replay.Store) {
	t.Helper()
	o := claimNew(t, store)
	o.want(o.send(1, put("k", "v")), nil, "map[k:v]")
}

func refusal(t *testing.T, address string) error {
	t.Helper()
	store, err := replay.Open(t.Context(), address)
	if err == nil {
		must(t, store.Close())
	} else if strings.Contains(err.Error(), "s3cret") {
		t.Errorf("the error shows the password: %v", err)
	}
	return err
}

func TestAWrongAddressIsRefusedWithoutItsPassword(t *testing.T) {
	t.Chdir(t.TempDir())
	port, err := redisserver.FreePort()
	must(t, err)
	nobody := "127.0.0.1:" + port
	for address, says := range map[string]string{
		"":                          "must be a redis://",
		nobody:                      "must be a redis://",
		"user:s3cret@host":          "must be a redis://",
		nobody + ",password=s3cret": "must be a redis://",
		"redis://" + nobody + "?addr=redis://:s3cret@" + nobody: "percent-encoded",
		"redis://:a@b?s3cret@" + nobody:                         "percent-encoded",
		"redis:/" + nobody:                                      "must be a redis://",
		"reddis://:s3cret@" + nobody:                            "must be a redis://",
		"redis://:s3cret%@" + nobody:                            "percent-encoded",
		"redis://:12/s3cret@" + nobody:                          "percent-encoded",
		"redis://:s3cret#@" + nobody:                            "percent-encoded",
		"redis://:s3cret@" + nobody:                             "connection refused",
		"redis://" + nobody + "/first":                          "invalid database number",
		"redis://" + nobody + "?colour=blue":                    "unexpected option: colour",
		"redis://" + nobody + "?ca_file=x":                      "rediss://",
		"rediss://" + nobody + "?ca_file=x":                     "no such file",
	} {
		wantError(t, refusal(t, address), nil, says)
	}
	if files, _ := os.ReadDir("."); len(files) > 0 {
		t.Errorf("a wrong address made the file %s", files[0].Name())
	}
}

func TestPasswordsAndUsers(t *testing.T) {
	s := redisserver.ForTest(t, "requirepass s3cret/1",
		"user worker on >s3cret2 ~holdfast:* +@connection +info +eval +wait +time +del +exists +@hash +@set", "user reader on >s3cret3 ~* +@read +info")
	works(t, open(t, "redis://:"+url.QueryEscape("s3cret/1")+"@"+s.Addr+"/3"))
	works(t, open(t, "REDIS://worker:s3cret2@"+s.Addr))
	wantError(t, refusal(t, s.URL()), nil, "password is wrong or missing")
	wantError(t, refusal(t, "redis://worker:s3cret9@"+s.Addr), nil, "password is wrong or missing")
	_, err := open(t, "redis://reader:s3cret3@"+s.Addr).Claim(t.Context(), replay.Partition{Topology: "t", Name: "p"}, "token")
	wantError(t, err, nil, "NOPERM")
}

func TestARedisThatWouldLoseDataIsRefused(t *testing.T) {
	for config, mend := range map[string]string{
		"appendonly no":                "CONFIG SET appendonly yes",
		"maxmemory-policy allkeys-lru": "CONFIG SET maxmemory-policy noeviction",
	} {
		s := redisserver.ForTest(t, config)
		wantError(t, refusal(t, s.URL()), replay.ErrUnsafe, mend, "accept_data_loss=true")
		works(t, open(t, s.URL()+"?accept_data_loss=true"))

		words := strings.Fields(mend)
		must(t, s.Do(words[0], words[1], words[2], words[3]))
		works(t, open(t, s.URL()))
	}
	// As a managed service has it. No key of ours has an expiry.
	works(t, open(t, redisserver.ForTest(t, `rename-command CONFIG ""`, "maxmemory-policy volatile-lru").URL()))
}

func TestAClientOfTheUsersStaysOpen(t *testing.T) {
	s := redisserver.ForTest(t)
	store, err := replay.Redis(t.Context(), s.Client)
	must(t, err)
	works(t, store)
	must(t, store.Close())
	must(t, s.Do("ping"))

	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"one": s.Addr}})
	defer ring.Close()
	_, err = replay.Redis(t.Context(), ring)
	wantError(t, err, nil, "*redis.Ring")
}

func TestAWriteCountsOnlyOnceAReplicaHasIt(t *testing.T) {
	g := redisserver.GroupForTest(t, redisserver.StartSentinel, 1, "appendonly no")
	master, replica := g.Servers[0], g.Servers[1]
	wantError(t, refusal(t, replica.URL()), nil, "it is a replica")
	sentinel, _, _ := strings.Cut(g.URL, "?")
	wantError(t, refusal(t, sentinel), nil, "master_name")

	o := claimNew(t, open(t, master.URL()))
	must(t, replica.Signal(syscall.SIGSTOP))
	for range 2 { // the resend comes on a new connection, which has written nothing yet
		wantError(t, o.send(1, put("k", "v")), nil, "no replica")
		must(t, master.Do("client", "kill", "type", "normal"))
	}
	must(t, replica.Signal(syscall.SIGCONT))
	must(t, redisserver.Await(func() bool { return o.send(1, put("k", "v")) == nil }))
}

func TestAScanOutlastsARestartOfRedis(t *testing.T) {
	const n = 3000
	s := redisserver.ForTest(t, "appendfsync always")
	o, w := claimNew(t, open(t, s.URL())), replay.Write{}
	for i := range n {
		w.Puts = append(w.Puts, replay.Entry{Key: strconv.Itoa(i), Value: []byte("v")})
	}
	must(t, o.send(1, w))
	found := 0
	for _, err := range o.store.Scan(t.Context(), o.p, "") {
		must(t, err)
		found++
		if found == n/2 {
			s.Kill()
			must(t, s.Restart())
		}
	}
	if found != n {
		t.Errorf("%d of %d entries were found", found, n)
	}
}

func TestABackupIsNotTakenForAReplica(t *testing.T) {
	s := redisserver.ForTest(t)
	backup, err := net.Dial("tcp", s.Addr)
	must(t, err)
	defer backup.Close()
	_, err = backup.Write([]byte("SYNC\r\n")) // as redis-cli --rdb asks for it
	must(t, err)
	must(t, redisserver.Await(func() bool { return strings.Contains(s.Client.Info(t.Context()).Val(), "connected_slaves:1") }))
	works(t, open(t, s.URL()))
}

func TestAWorkerThatStartsAfterALossFencesTheOneBefore(t *testing.T) {
	s := redisserver.ForTest(t)
	earlier := claim(t, open(t, s.URL()), replay.Partition{Topology: "t", Name: "p"})
	must(t, s.Do("flushall"))
	must(t, redisserver.Await(func() bool { return uint64(s.Client.Time(t.Context()).Val().UnixMilli()) > earlier.last.Epoch }))
	claim(t, earlier.store, earlier.p)
	earlier.want(earlier.send(1, replay.Write{Restore: true, Clear: true}), replay.ErrFenced, "map[]")
}

func TestAClusterOpensAfterAFailover(t *testing.T) {
	g := redisserver.GroupForTest(t, redisserver.StartReplicatedCluster, 3)
	g.Servers[1].Kill()
	var err error
	if redisserver.Await(func() bool {
		var store replay.Store
		store, err = replay.Open(t.Context(), g.URL)
		if err != nil {
			return false
		}
		defer store.Close()
		_, err = store.Topologies(t.Context())
		return err == nil
	}) != nil {
		t.Fatal(err)
	}
}

func TestARegistryWithNoMembersSaysWhetherRedisHasRestarted(t *testing.T) {
	server := redisserver.ForTest(t)
	store, err := replay.Open(t.Context(), server.URL())
	must(t, err)
	defer store.Close()
	registry := store.Groups().Registry("topology", "main")
	first := exchange(t, registry, replay.Heartbeat{From: 1})
	if !first.Restarted.IsZero() {
		t.Errorf("a new server has restarted at %v", first.Restarted)
	}
	server.Kill()
	must(t, server.Restart())
	var second replay.Reading
	must(t, redisserver.Await(func() bool {
		second, err = registry.Exchange(t.Context(), replay.Heartbeat{From: 1})
		return err == nil
	}))
	if second.Restarted.Before(first.Now) || second.Restarted.After(second.Now) {
		t.Errorf("the restart is put at %v, and was between %v and %v", second.Restarted, first.Now, second.Now)
	}
}
