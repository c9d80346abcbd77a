package replay_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
)

// procNumber returns the number after a label in a file of /proc/self, from where some text is on.
func procNumber(t *testing.T, file, from, label string) int {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	content, err := os.ReadFile("/proc/self/" + file)
	must(t, err)
	_, rest, _ := strings.Cut(string(content), from)
	_, rest, found := strings.Cut(rest, label)
	if !found {
		t.Fatalf("%s has no %q after %q", file, label, from)
	}
	n, err := strconv.Atoi(strings.Fields(rest)[0])
	must(t, err)
	return n
}

// bytesWritten returns how much the process passes to the system while it calls do.
func bytesWritten(t *testing.T, do func()) int {
	t.Helper()
	before := procNumber(t, "io", "", "wchar:")
	do()
	return procNumber(t, "io", "", "wchar:") - before
}

func sizeOf(t *testing.T, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return info.Size()
}

func openFile(t *testing.T) (store replay.Store, path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "store.db")
	return open(t, path), path
}

func TestALargeValueIsWrittenOnce(t *testing.T) {
	store, _ := openFile(t)
	o := claimNew(t, store)
	const size = 16 << 20
	if n := bytesWritten(t, func() { must(t, o.send(1, filled("d/", 1, size))) }); n > size+64<<10 {
		t.Errorf("a value of %d bytes took %d", size, n)
	}
	for _, key := range []string{"a", "d/", "d/1", "head", "head", "s/1"} {
		if n := bytesWritten(t, func() { must(t, o.send(1, put(key, "small"))) }); n > 64<<10 {
			t.Errorf("a small value under %q took %d bytes", key, n)
		}
	}
}

func TestWhatWasReadDoesNotStayResident(t *testing.T) {
	store, path := openFile(t)
	o := claimNew(t, store)
	must(t, o.send(1, filled("k/", 64, 512<<10)))
	if n := len(o.scan("")); n != 64 {
		t.Fatalf("got %d entries", n)
	}
	residentKB := func() int { return procNumber(t, "smaps", path, "Rss:") }
	if redisserver.Await(func() bool { return residentKB() < 4<<10 }) != nil {
		t.Errorf("%d kB of the file are resident", residentKB())
	}
}

func TestRemovedPartitionsLeaveNothingInAFile(t *testing.T) {
	store, path := openFile(t)
	for run := range 500 {
		o := claim(t, store, replay.Partition{Topology: "t", Name: fmt.Sprint("input-", run)})
		must(t, o.send(1, lastWrite))
	}
	if size := sizeOf(t, path); size > 256<<10 {
		t.Errorf("the file has %d bytes", size)
	}
}

// emptyMostOf leaves a store with a small value, a large one, and 40 MB free.
func emptyMostOf(t *testing.T, store replay.Store) (o *owner, kept map[string]string) {
	t.Helper()
	o = claimNew(t, store)
	backlog := filled("s/", 40, 1<<20)
	must(t, o.send(1, backlog))
	must(t, o.send(1, put("head", "small")))
	must(t, o.send(1, filled("d/", 1, 100<<10)))
	must(t, o.send(1, replay.Write{Deletes: keysOf(backlog)}))
	return o, o.scan("")
}

func TestAFileShrinksWhileItIsOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, path := openFile(t)
		o, kept := emptyMostOf(t, store)
		time.Sleep(time.Minute)
		if size := sizeOf(t, path); size > 1<<20 {
			t.Errorf("the file has %d bytes", size)
		}
		o.wantStored(kept)
		_, err := replay.File(path)
		wantError(t, err, replay.ErrLocked)

		must(t, o.send(1, put("later", "v")))
		kept["later"] = "v"
		must(t, store.Close())
		o.store = open(t, path)
		o.wantStored(kept)
	})
}

func TestAFileShrinksWhenItIsClosedAndKeepsItsModeAndItsLinks(t *testing.T) {
	folder := t.TempDir()
	path, link := filepath.Join(folder, "store.db"), filepath.Join(folder, "link.db")
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, os.Chmod(path, 0o660))
	must(t, os.Symlink(path, link))
	must(t, os.WriteFile(path+".shrinking", []byte("of a process that was killed"), 0o600))
	store := open(t, link)
	o, kept := emptyMostOf(t, store)
	must(t, store.Close())

	info, err := os.Stat(path)
	must(t, err)
	names, _ := filepath.Glob(folder + "/*")
	if info.Size() > 1<<20 || info.Mode() != 0o660 || len(names) != 2 {
		t.Errorf("the file has %d bytes and mode %v, among %q", info.Size(), info.Mode(), names)
	}
	o.store = open(t, link)
	o.wantStored(kept)
	must(t, o.send(1, put("k", "the owner goes on")))
}

func TestAFileWithASecondNameIsNotReplaced(t *testing.T) {
	store, path := openFile(t)
	must(t, os.Link(path, path+".other"))
	o, kept := emptyMostOf(t, store)
	must(t, store.Close())
	if sizeOf(t, path) != sizeOf(t, path+".other") {
		t.Error("the two names have parted")
	}
	o.store = open(t, path+".other")
	o.wantStored(kept)
}

func TestWhoWaitsForTheLockGetsTheFileThatHasShrunk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, path := openFile(t)
		o, kept := emptyMostOf(t, store)
		go func() {
			synctest.Wait()
			if err := store.Close(); err != nil {
				t.Error(err)
			}
		}()
		o.store = open(t, path)
		must(t, o.send(1, put("later", "v")))
		must(t, o.store.Close())

		kept["later"] = "v"
		o.store = open(t, path)
		o.wantStored(kept)
	})
}

func TestAValueThatLooksLikeAStandInIsKept(t *testing.T) {
	store, _ := openFile(t)
	o := claimNew(t, store)
	standIn := journal.End([]byte{2})
	must(t, o.send(1, replay.Write{Puts: []replay.Entry{{Key: "k", Value: standIn}}}))
	if got := o.scan("")["k"]; !bytes.Equal([]byte(got), standIn) {
		t.Errorf("got %x", got)
	}
}
