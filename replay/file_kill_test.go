package replay_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/proctest"
	"github.com/holdfast/holdfast/replay"
)

// With this flag, the test of this file is the process that is killed.
var shrinkForever = flag.String("shrink-forever", "", "fill, empty and close this file until killed")

var counted = replay.Partition{Topology: "t", Name: "p"}

// countAndShrink stores a rising count, and prints each once it is confirmed.
func countAndShrink(t *testing.T, path string) {
	backlog := filled("s/", 4, 1<<20)
	for n := 1; ; n++ {
		o := claim(t, open(t, path), counted)
		must(t, o.send(1, backlog))
		w := filled("kept/", 3, 100<<10)
		w.Deletes = keysOf(backlog)
		w.Puts = append(w.Puts, put("count", strconv.Itoa(n)).Puts...)
		must(t, o.send(1, w))
		fmt.Println(n)
		must(t, o.store.Close())
	}
}

func TestAFileIsWholeAfterAKillWhileItShrinks(t *testing.T) {
	if *shrinkForever != "" {
		countAndShrink(t, *shrinkForever)
	}
	for round := range 6 {
		path := filepath.Join(t.TempDir(), "store.db")
		p := proctest.Run(t, "-test.run=^"+t.Name()+"$", "-shrink-forever", path)
		p.Stdout.Await(`2\n`)
		// The kill comes as the copy appears, or as it takes the file's name.
		for _, wanted := range []bool{true, false}[:1+round%2] {
			for !p.Ended() && exists(path+".shrinking") != wanted {
				runtime.Gosched()
			}
		}
		p.Kill()

		printed := strings.Fields(p.Stdout.String())
		o := claim(t, open(t, path), counted)
		count, _ := strconv.Atoi(o.scan("count")["count"])
		if count < len(printed) || !maps.Equal(o.scan("kept/"), applied(nil, filled("kept/", 3, 100<<10))) {
			t.Errorf("the file has count %d after %q, or has lost a value", count, printed)
		}
		if exists(path + ".shrinking") {
			t.Error("the copy is still there")
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
