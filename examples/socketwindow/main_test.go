package main

import (
	"encoding/csv"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/proctest"
)

func TestMain(m *testing.M) { proctest.Main(m, main) }

// written adds up the windows in a file, and checks their length.
func written(t *testing.T, path string, length time.Duration) map[string]total {
	t.Helper()
	text, _ := os.ReadFile(path) // it may not be there yet
	rows, err := csv.NewReader(strings.NewReader(string(text[:strings.LastIndexByte(string(text), '\n')+1]))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	sums := map[string]total{}
	for _, row := range rows {
		count, _ := strconv.ParseInt(row[1], 10, 64)
		sum, _ := strconv.ParseFloat(row[2], 64)
		start, _ := time.Parse(time.RFC3339Nano, row[3])
		if end, _ := time.Parse(time.RFC3339Nano, row[4]); end.Sub(start) != length {
			t.Fatalf("got row %q", row)
		}
		sums[row[0]] = total{sums[row[0]].Count + count, sums[row[0]].Sum + sum}
	}
	return sums
}

func TestBadLinesAreDeadLettersAndTheRestAreSummed(t *testing.T) {
	for _, length := range []time.Duration{time.Millisecond, 200 * time.Millisecond} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		path := filepath.Join(t.TempDir(), "out.csv")
		p := proctest.Run(t, "--connect", listener.Addr().String(), "--window", length.String(), "--output", path)
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "\uFEFFa,x,y,1.5\r\n\r\n,,,\nshort,line\nb,x,y,NaN\nb,\"x,y,2\n\"c,d\", x, y, -2 ,more\n", strings.Repeat("a,x,y,2\n", 1000))
		want := map[string]total{"a": {1001, 2001.5}, "c,d": {1, -2}}
		for deadline := time.Now().Add(time.Minute); !maps.Equal(written(t, path, length), want); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("got %v, want %v", written(t, path, length), want)
			}
		}
		p.Signal(syscall.SIGTERM)
		p.Want(0, "needs 4 comma-separated fields", "accepted 1007, completed 1004, replayed 0, dead 3")
	}
}

func TestAWindowOfZeroIsRefused(t *testing.T) {
	proctest.Run(t, "--window", "0").Want(1, "bolt window.*from a microsecond to ten years")
}
