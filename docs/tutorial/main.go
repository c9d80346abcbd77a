// Command tutorial is the program that docs/tutorial.md builds.
package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/ops"
	"github.com/holdfast/holdfast/spout"
)

type sale struct {
	Customer string
	Cents    int64
}

func main() {
	ops.Main("sales", func(t *holdfast.Topology, files []string) error {
		lines := holdfast.Spout(t, "lines", spout.Lines(files...))
		holdfast.Bolt(totals(lines), "write", bolt.TextFile("totals.txt"))
		return nil
	})
}

func totals(lines holdfast.Stream[string]) holdfast.Stream[string] {
	sales := holdfast.Bolt(lines, "parse", bolt.Func(parse))
	sums := holdfast.Bolt(sales, "sum", bolt.Sum(
		func(s sale) string { return s.Customer },
		func(s sale) int64 { return s.Cents },
	))
	return holdfast.Bolt(sums, "format", bolt.Map(func(_ context.Context, sum bolt.Result[string, int64]) (string, error) {
		return fmt.Sprint(sum.Key, " ", sum.Value), nil
	}))
}

func parse(_ context.Context, line string, out *bolt.Out[sale]) error {
	fields := strings.Fields(line)
	if len(fields) == 0 {
		return nil
	}
	cents, err := strconv.ParseInt(fields[len(fields)-1], 10, 64)
	if err != nil || len(fields) != 2 {
		return bolt.Permanent(errors.New("a line needs a customer and a number of cents"))
	}
	out.Emit(sale{fields[0], cents})
	return nil
}
