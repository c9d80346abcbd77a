package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast/bench/internal/auction"
)

// comparison is a workload of holdfast beside one of a peer.
type comparison struct {
	name string
	// ours are the arguments of the command throughput, and theirs those of the command peer, if there is a peer.
	ours, theirs string
}

var queryNames = []string{"q2", "q3", "q5", "q7", "q8", "q11", "q17"}

// otherComparisons are those that are not queries.
var otherComparisons = []comparison{
	{"wordcount", "wordcount", "flink wordcount"},
	{"exact", "exact", "flink wordcount"},
	{"wordcount2", "wordcount2", "flink wordcount"},
	{"chain", "chain", "flink chain"},
	{"chain-unchained", "chain", "flink chain-unchained"},
	{"chain-flaky", "chain --faults pass:flaky=0.01", "flink chain-unchained"},
	{"durable", "durable", "streams durable"},
	{"durable-struct", "durable --payload struct", "streams durable"},
	{"chain2", "chain2", "streams durable"},
	{"keyed", "keyed --keys 10000000", ""},
}

// comparer runs each side of a comparison as a child process, so that neither has the other's memory or threads.
type comparer struct {
	*common
	rounds    int
	queryPeer string
	store     string
	// ourFlags are passed on to holdfast's side of each query, and bothFlags to both sides.
	ourFlags, bothFlags *pflag.FlagSet
}

func compareCommand(c *common) *cobra.Command {
	r := comparer{common: c, ourFlags: new(pflag.FlagSet), bothFlags: new(pflag.FlagSet)}
	names := slices.Concat([]string{"all", "queries"}, queryNames)
	for _, other := range otherComparisons {
		names = append(names, other.name)
	}
	cmd := &cobra.Command{
		Use:   "compare COMPARISON...",
		Short: "holdfast beside a peer, in alternating runs",
		Long: "Runs a peer and holdfast in turn, checks that their rows are equal, and prints the medians and their ratio.\n" +
			"The comparisons are " + strings.Join(names, ", ") + ".",
		ValidArgs: names,
		Args:      cobra.MatchAll(cobra.MinimumNArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			if r.rounds < 1 {
				return fmt.Errorf("--rounds is %d, and must be above zero", r.rounds)
			}
			table, err := r.compare(cmd, r.choose(args))
			if err != nil {
				return err
			}
			return c.print(cmd, table)
		},
	}
	cmd.Flags().IntVar(&r.rounds, "rounds", 3, "how often to run each side")
	cmd.Flags().StringVar(&r.queryPeer, "peer", "flink", "the peer of the queries: flink or loop")
	cmd.Flags().StringVar(&r.store, "store", "", "holdfast's `kind` of store, if not each workload's own: memory, file or redis")
	r.bothFlags.Int64("events", 0, "the size of each query's input, if not its standard one")
	r.ourFlags.Int("workers", 1, "holdfast's processes in the queries: 1, or 2 on Redis")
	r.ourFlags.Int("tasks", 0, "holdfast's tasks of each bolt in the queries, as for throughput")
	r.ourFlags.Int("partitions", 0, "holdfast's partitions of the input in the queries, as for throughput")
	cmd.Flags().AddFlagSet(r.bothFlags)
	cmd.Flags().AddFlagSet(r.ourFlags)
	return cmd
}

// given returns, as arguments, those flags of a set that the user has given.
func given(flags *pflag.FlagSet) (args string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			args += fmt.Sprintf(" --%s=%s", f.Name, f.Value)
		}
	})
	return args
}

// choose returns the comparisons that some names stand for, each once.
func (r comparer) choose(names []string) (chosen []comparison) {
	all := slices.Contains(names, "all")
	for _, query := range queryNames {
		if all || slices.Contains(names, "queries") || slices.Contains(names, query) {
			both := query + given(r.bothFlags)
			chosen = append(chosen, comparison{query, both + given(r.ourFlags), r.queryPeer + " " + both})
		}
	}
	for _, other := range otherComparisons {
		if all || slices.Contains(names, other.name) {
			chosen = append(chosen, other)
		}
	}
	return chosen
}

// compare goes through all comparisons in each round, so that a machine which drifts affects them all alike.
func (r comparer) compare(cmd *cobra.Command, chosen []comparison) (ratioTable, error) {
	runs := make([]pairedRuns, len(chosen))
	for round := range r.rounds {
		for i, c := range chosen {
			if err := r.runPair(cmd.Context(), c, &runs[i]); err != nil {
				return ratioTable{}, fmt.Errorf("%s: %w", c.name, err)
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "round %d of %d: %s\n", round+1, r.rounds, runs[i].latest(c.name))
		}
	}
	var table ratioTable
	for i, c := range chosen {
		_, isQuery := auction.Queries[c.name]
		table.add(runs[i].medians(c.name), isQuery)
	}
	return table, nil
}

func (r comparer) runPair(ctx context.Context, c comparison, runs *pairedRuns) error {
	if c.theirs != "" {
		theirs, err := r.runChild(ctx, "peer "+c.theirs)
		if err != nil {
			return err
		}
		runs.theirs = append(runs.theirs, theirs)
	}
	ours, err := r.runChild(ctx, "throughput "+c.ours+" --store="+r.store)
	if err != nil {
		return err
	}
	runs.ours = append(runs.ours, ours)
	return runs.checkRows()
}

func (r comparer) runChild(ctx context.Context, command string) (throughput, error) {
	self, err := os.Executable()
	if err != nil {
		return throughput{}, err
	}
	args := append(strings.Fields(command), "--json", "--seconds", fmt.Sprint(r.seconds), "--warm-up", r.warmUp.String())
	child := exec.CommandContext(ctx, self, args...)
	child.Cancel = func() error { return child.Process.Signal(syscall.SIGTERM) } // so that it removes its store
	var log strings.Builder
	child.Stderr = &log
	result, err := decodeThroughput(child.Output())
	if err != nil {
		return result, fmt.Errorf("bench %s: %w\n%s", command, err, &log)
	}
	return result, nil
}
