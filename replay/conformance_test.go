package replay_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/memserver"
	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
)

func TestConformance(t *testing.T) {
	for name, openStore := range map[string]func(t *testing.T) replay.Store{
		"memory":    func(t *testing.T) replay.Store { return open(t, "memory") },
		"memserver": func(*testing.T) replay.Store { return memserver.New().Connect() },
		"file":      func(t *testing.T) replay.Store { return open(t, filepath.Join(t.TempDir(), "store.db")) },
		"redis":     func(t *testing.T) replay.Store { return open(t, redisserver.ForTest(t).URL()) },
		"cluster": func(t *testing.T) replay.Store {
			return open(t, redisserver.GroupForTest(t, redisserver.StartCluster, 3).URL)
		},
		"sentinel": func(t *testing.T) replay.Store {
			return open(t, redisserver.GroupForTest(t, redisserver.StartSteadySentinel, 1).URL)
		},
		"managed": func(t *testing.T) replay.Store {
			return open(t, strictService(t, redisserver.ForTest(t, strictConfig)).URL())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := openStore(t)
			for name, test := range map[string]func(*testing.T, replay.Store){
				"fencing": testFencing, "sequence": testSequence, "restore": testRestore, "names": testNames,
				"last write": testLastWrite,
				"model":      testModel, "large writes": testLargeWrites, "concurrent owners": testConcurrentOwners,
			} {
				t.Run(name, func(t *testing.T) { test(t, store) })
			}
			groups := store.Groups()
			if servesOne := name == "memory" || name == "file"; servesOne != (groups == nil) {
				t.Fatalf("its groups are %v", groups)
			}
			if groups != nil {
				t.Run("registry", func(t *testing.T) { testRegistry(t, groups) })
				t.Run("wire", func(t *testing.T) { testWire(t, groups) })
			}
		})
	}
}

func open(t *testing.T, address string) replay.Store {
	t.Helper()
	store, err := replay.Open(t.Context(), address)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// owner is one claim on a partition.
type owner struct {
	t     *testing.T
	store replay.Store
	p     replay.Partition
	last  replay.Write
}

func claim(t *testing.T, store replay.Store, p replay.Partition) *owner {
	t.Helper()
	o := &owner{t: t, store: store, p: p, last: replay.Write{Token: uuid.NewString()}}
	var err error
	o.last.Epoch, err = store.Claim(t.Context(), p, o.last.Token)
	must(t, err)
	return o
}

func claimNew(t *testing.T, store replay.Store) *owner {
	t.Helper()
	return claim(t, store, replay.Partition{Topology: uuid.NewString(), Name: "run/spout/0"})
}

// send makes a write with the sequence number that is step after the last.
func (o *owner) send(step uint64, w replay.Write) error {
	w.Epoch, w.Token, w.Seq = o.last.Epoch, o.last.Token, o.last.Seq+step
	err := o.store.Write(o.t.Context(), o.p, w)
	if err == nil {
		o.last = w
	}
	return err
}

func put(key, value string) replay.Write {
	return replay.Write{Puts: []replay.Entry{{Key: key, Value: []byte(value)}}}
}

func (o *owner) scan(prefix string) map[string]string {
	o.t.Helper()
	found := map[string]string{}
	for e, err := range o.store.Scan(o.t.Context(), o.p, prefix) {
		must(o.t, err)
		if found[e.Key] != "" {
			o.t.Fatalf("key %q came twice", e.Key)
		}
		found[e.Key] = string(e.Value)
	}
	return found
}

func (o *owner) want(err, wantErr error, entries string) {
	o.t.Helper()
	if got := fmt.Sprint(o.scan("")); !errors.Is(err, wantErr) || got != entries {
		o.t.Fatalf("got %v and %s, want %v and %s", err, got, wantErr, entries)
	}
}

func testFencing(t *testing.T, store replay.Store) {
	first := claimNew(t, store)
	first.want(first.send(1, put("k", "first")), nil, "map[k:first]")
	if epoch, err := store.Claim(t.Context(), first.p, first.last.Token); err != nil || epoch != first.last.Epoch {
		t.Fatalf("a repeated claim gave epoch %d and %v", epoch, err)
	}
	first.want(first.send(1, replay.Write{Clear: true}), nil, "map[]")

	second := claim(t, store, first.p)
	if second.last.Epoch <= first.last.Epoch {
		t.Fatal("the epoch did not rise, or was cleared with the entries")
	}
	first.want(first.send(1, put("k", "late")), replay.ErrFenced, "map[]")
	first.last.Epoch = second.last.Epoch
	first.want(first.send(1, put("k", "same epoch, other token")), replay.ErrFenced, "map[]")
	second.want(second.send(1, put("k", "second")), nil, "map[k:second]")
}

func testSequence(t *testing.T, store replay.Store) {
	o := claimNew(t, store)
	must(t, o.send(1, put("k", "1")))
	old := o.last
	must(t, o.send(1, put("k", "2")))
	o.want(o.send(0, put("k", "a resend")), nil, "map[k:2]")
	o.want(store.Write(t.Context(), o.p, old), nil, "map[k:2]")
	o.want(o.send(2, put("k", "after a gap")), replay.ErrRolledBack, "map[k:2]")
	o.want(o.send(1, put("k", "3")), nil, "map[k:3]")
}

func testRestore(t *testing.T, store replay.Store) {
	restore := put("k", "restored")
	restore.Restore = true
	o := claimNew(t, store)
	o.want(o.send(5, restore), nil, "map[k:restored]")

	o.p.Name = "one that the store has forgotten"
	o.want(o.send(1, put("k", "v")), replay.ErrRolledBack, "map[]")
	o.want(o.send(1, restore), nil, "map[k:restored]")
	o.want(o.send(1, put("k", "next")), nil, "map[k:next]")
	if names, err := store.Partitions(t.Context(), o.p.Topology); err != nil || len(names) != 2 {
		t.Fatalf("the partitions are %q: %v", names, err)
	}

	later := claim(t, store, o.p)
	o.want(o.send(1, restore), replay.ErrFenced, "map[k:next]")
	o.last.Epoch = later.last.Epoch + 1 // as if the store had lost this claim, and kept the one before
	o.want(o.send(1, restore), nil, "map[k:restored]")
}

func testLastWrite(t *testing.T, store replay.Store) {
	restore := put("k", "stale")
	restore.Restore = true
	stale := claimNew(t, store)
	must(t, stale.send(1, put("k", "v")))
	for range 5 { // quicker than a clock that gives epochs
		o := claim(t, store, stale.p)
		if o.last.Epoch <= stale.last.Epoch {
			t.Fatalf("epoch %d follows %d", o.last.Epoch, stale.last.Epoch)
		}
		must(t, o.send(1, put("k", "v")))
		o.want(o.send(1, lastWrite), nil, "map[]")
		o.want(o.send(0, lastWrite), nil, "map[]")
		stale.want(stale.send(1, put("k", "stale")), replay.ErrFenced, "map[]")
		stale.want(stale.send(1, restore), replay.ErrFenced, "map[]")
		if epoch, _, err := store.Owner(t.Context(), o.p); err != nil || epoch < o.last.Epoch {
			t.Fatalf("the owner has epoch %d, want at least %d: %v", epoch, o.last.Epoch, err)
		}
		stale = o
	}

	next := claim(t, store, stale.p)
	must(t, next.send(1, put("k", "next")))
	stale.want(stale.send(0, lastWrite), replay.ErrFenced, "map[k:next]")
	if names, err := store.Partitions(t.Context(), next.p.Topology); err != nil || len(names) != 1 {
		t.Fatalf("the partitions are %q: %v", names, err)
	}
}

var lastWrite = replay.Write{Restore: true, Last: true, Clear: true}

func testNames(t *testing.T, store replay.Store) {
	id := uuid.NewString()
	var owners []*owner
	for _, p := range [][2]string{{"a:b", "c"}, {"a", "b:c"}, {"{a}", "}{"}, {"{}", "x"}, {"%7B}", "x"}, {"ü *", "[x]\n"}} {
		o := claim(t, store, replay.Partition{Topology: p[0] + id, Name: p[1]})
		must(t, o.send(1, put("k", p[0])))
		claim(t, store, replay.Partition{Topology: o.p.Topology, Name: "empty"})
		owners = append(owners, o)
	}
	topologies, err := store.Topologies(t.Context())
	must(t, err)
	for _, o := range owners {
		if epoch, token, err := store.Owner(t.Context(), o.p); err != nil || epoch != o.last.Epoch || token != o.last.Token || !slices.Contains(topologies, o.p.Topology) {
			t.Errorf("topology %q is not listed, or its owner is %d %q: %v", o.p.Topology, epoch, token, err)
		}
		names, err := store.Partitions(t.Context(), o.p.Topology)
		o.want(err, nil, "map[k:"+strings.TrimSuffix(o.p.Topology, id)+"]")
		if !slices.Equal(names, []string{o.p.Name}) {
			t.Errorf("topology %q has partitions %q", o.p.Topology, names)
		}
	}
}

func testModel(t *testing.T, store replay.Store) {
	key := rapid.StringOfN(rapid.RuneFrom([]rune(`ab*?[\`)), 1, 2, -1)
	rapid.Check(t, func(r *rapid.T) {
		o, model := claimNew(t, store), map[string]string{}
		for range rapid.IntRange(1, 4).Draw(r, "writes") {
			w := replay.Write{Clear: rapid.IntRange(0, 9).Draw(r, "clear") == 9, Deletes: rapid.SliceOf(key).Draw(r, "deletes")}
			maps.DeleteFunc(model, func(k, _ string) bool { return w.Clear || slices.Contains(w.Deletes, k) })
			for _, k := range rapid.SliceOf(key).Draw(r, "puts") {
				value := rapid.SliceOfN(rapid.Byte(), 1, 9).Draw(r, "value")
				value = bytes.Repeat(value, rapid.SampledFrom([]int{1, 1, 1, 1000}).Draw(r, "times"))
				model[k], w.Puts = string(value), append(w.Puts, replay.Entry{Key: k, Value: value})
			}
			must(r, o.send(1, w))
			for _, e := range w.Puts {
				clear(e.Value) // the store may not keep it
			}
		}
		keys := rapid.SliceOf(key).Draw(r, "gets")
		values, err := store.Get(t.Context(), o.p, keys...)
		must(r, err)
		for i, k := range keys {
			if string(values[i]) != model[k] || model[k] == "" && values[i] != nil {
				r.Fatalf("key %q has %q, want %q", k, values[i], model[k])
			}
		}
		prefix := key.Draw(r, "prefix")[:1]
		maps.DeleteFunc(model, func(k, _ string) bool { return !strings.HasPrefix(k, prefix) })
		if got := o.scan(prefix); !maps.Equal(got, model) {
			r.Fatalf("got %q, want %q", got, model)
		}
	})
}

func testLargeWrites(t *testing.T, store replay.Store) {
	const many = 9001 // more than Lua can unpack at once
	o, large := claimNew(t, store), bytes.Repeat([]byte("x"), 33<<20)
	puts, deletes := replay.Write{Puts: []replay.Entry{{Key: "large", Value: large}}}, replay.Write{Deletes: []string{"large"}}
	for i := range many {
		key := fmt.Sprintf("small/%05d", i)
		puts.Puts, deletes.Deletes = append(puts.Puts, replay.Entry{Key: key, Value: []byte(key)}), append(deletes.Deletes, key)
	}
	must(t, o.send(1, puts))
	if got := o.scan(""); len(got) != many+1 || got["large"] != string(large) || got["small/09000"] != "small/09000" {
		t.Fatalf("got %d entries", len(got))
	}
	for _, err := range store.Scan(t.Context(), o.p, "small/") {
		must(t, err)
		o.want(o.send(1, deletes), nil, "map[]") // the store can be called during a scan
		break
	}
}

func testConcurrentOwners(t *testing.T, store replay.Store) {
	var group sync.WaitGroup
	for range 16 {
		o, stale := claimNew(t, store), claimNew(t, store)
		claim(t, store, stale.p)
		group.Go(func() {
			for i := range 20 {
				if err, refusal := o.send(1, put(fmt.Sprint(i), "v")), stale.send(1, put("k", "v")); err != nil || !errors.Is(refusal, replay.ErrFenced) {
					t.Errorf("got %v and %v", err, refusal)
				}
			}
			if n := len(o.scan("")); n != 20 {
				t.Errorf("got %d entries", n)
			}
		})
	}
	group.Wait()
}
