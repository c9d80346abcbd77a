// Command socketwindow reads comma-separated lines from a TCP server, and writes
// the count and the sum of their fourth fields, for each first field and window.
//
//	nc -lk 9999
//	go run ./examples/socketwindow --connect localhost:9999 --window 5s --output windows.csv
//
// An output line is: key, count, sum, start, end. A bad input line becomes a dead letter.
package main

import (
	"context"
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/ops"
	"github.com/holdfast/holdfast/spout"
)

var (
	connect = flag.String("connect", "localhost:9999", "the `address` of the server to read")
	window  = flag.Duration("window", 5*time.Second, "the length of a window")
	output  = flag.String("output", "windows.csv", "the `file` to append to, or - for standard output")
)

type reading struct {
	Key    string
	Number float64
}

type total struct {
	Count int64
	Sum   float64
}

var totals = bolt.Aggregator[reading, total, total]{
	Add:    func(t total, r reading) total { return total{t.Count + 1, t.Sum + r.Number} },
	Result: func(t total) total { return t },
}

func main() {
	ops.Main("socketwindow", func(t *holdfast.Topology, _ []string) error {
		readings := holdfast.Bolt(holdfast.Spout(t, "socket", spout.Socket(*connect)), "parse", bolt.Func(parse))
		results := holdfast.Bolt(readings, "window", bolt.Window(bolt.Tumbling(*window), bolt.Aggregate(func(r reading) string { return r.Key }, totals)))
		holdfast.Bolt(holdfast.Bolt(results, "format", bolt.Map(format)), "write", bolt.TextFile(*output))
		return nil
	})
}

func parse(_ context.Context, line string, out *bolt.Out[reading]) error {
	if strings.Trim(line, ", \t") == "" {
		return nil
	}
	reader := csv.NewReader(strings.NewReader(line))
	reader.TrimLeadingSpace = true
	fields, err := reader.Read()
	if err != nil {
		return bolt.Permanent(err)
	} else if len(fields) < 4 {
		return bolt.Permanent(fmt.Errorf("the line needs 4 comma-separated fields, and has %d", len(fields)))
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(fields[3]), 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return bolt.Permanent(errors.New("the fourth field is not a number"))
	}
	out.Emit(reading{strings.TrimSpace(fields[0]), number})
	return nil
}

func format(_ context.Context, r bolt.Result[string, total]) (string, error) {
	var line strings.Builder
	err := csv.NewWriter(&line).WriteAll([][]string{{
		r.Key, strconv.FormatInt(r.Value.Count, 10), strconv.FormatFloat(r.Value.Sum, 'f', -1, 64),
		r.Start.Format(time.RFC3339Nano), r.End.Format(time.RFC3339Nano),
	}})
	return strings.TrimSuffix(line.String(), "\n"), err
}
