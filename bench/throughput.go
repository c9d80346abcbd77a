package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/bench/internal/auction"
	"github.com/holdfast/holdfast/faults"
)

// shape is how a workload may be varied.
type shape struct {
	payload    string
	bytes      int
	tasks      int
	store      string
	submitters int
	telemetry  string
	faults     string
	keys       int
	window     string
	events     int64
	partitions int
	workers    int
	// partnerOf is the store of the first worker, if this is the second.
	partnerOf string
	// joined, if set, holds the source back until it is closed.
	joined chan struct{}
}

// peerParallelism is that of the peers, on all workers together.
const peerParallelism = 2

// withParallelism fills in the tasks and the partitions that no flag has set.
func (s shape) withParallelism(workload string) shape {
	parallelism := 1
	if _, isQuery := auction.Queries[workload]; isQuery || workload == "chain" {
		parallelism = peerParallelism
	}
	s.partitions = cmp.Or(s.partitions, parallelism)
	s.tasks = cmp.Or(s.tasks, max(parallelism/max(s.workers, 1), 1))
	return s
}

// A workload wires a trial.
type workload func(s shape) (trial, error)

var workloads = map[string]workload{
	"wordcount": wordcount, "chain": chain, "durable": durable, "submit": submit, "exact": exact, "keyed": keyed,
	"wordcount2": wordcount2, "chain2": chain2,
}

type throughput struct {
	Peer        string  `json:"peer"`
	Workload    string  `json:"workload"`
	RootsPerS   int64   `json:"roots_per_s"`
	CPUPerMRoot float64 `json:"cpu_s_per_mroot"`
	RSSMB       int64   `json:"rss_mb"`
	// Redis is the server's part, for a million messages.
	Redis redisUsage `json:"redis_per_mroot,omitzero"`
	// Events, Rows and Checksum are the input and the results of an auction query.
	Events   int64  `json:"events,omitzero"`
	Rows     *int64 `json:"rows,omitzero"`
	Checksum string `json:"checksum,omitzero"`
}

func thousandths(x float64) float64 { return math.Round(x*1e3) / 1e3 }

func (t throughput) String() string {
	line := fmt.Sprintf("%s: %d messages/s, %.3f CPU seconds per million, %d MB resident",
		t.Workload, t.RootsPerS, t.CPUPerMRoot, t.RSSMB)
	if t.Rows != nil {
		line += ", " + t.digest()
	}
	return line
}

// digest describes the results of a query.
func (t throughput) digest() string {
	if t.Rows == nil {
		return "no rows"
	}
	return fmt.Sprintf("%d rows with checksum %s", *t.Rows, t.Checksum)
}

var errNothingCompleted = errors.New("no message completed during the measurement")

func throughputOf(peer, workload string, m measurement, a *answer) throughput {
	millions := float64(m.completed) / 1e6
	t := throughput{
		Peer:        peer,
		Workload:    workload,
		RootsPerS:   int64(float64(m.completed) / m.took.Seconds()),
		CPUPerMRoot: thousandths(m.cpu.Seconds() / millions),
		RSSMB:       m.peakBytes >> 20,
		Redis:       m.redis.per(millions),
	}
	if a != nil {
		t.Events = a.events
		t.Rows = &a.digest.Rows
		t.Checksum = fmt.Sprintf("%016x", a.digest.Checksum)
	}
	return t
}

// checkWorkers refuses a number of workers that the trial cannot have.
func (t trial) checkWorkers(workers int) error {
	switch {
	case workers != 1 && (workers != 2 || t.partner == nil):
		return fmt.Errorf("--workers is %d, and must be 1, or 2 for a query", workers)
	case t.partner != nil && t.store != "redis":
		return fmt.Errorf("--store is %q, and two workers need redis", t.store)
	}
	return nil
}

func throughputCommand(c *common) *cobra.Command {
	var s shape
	names := slices.Sorted(maps.Keys(workloads))
	cmd := &cobra.Command{
		Use:       "throughput " + strings.Join(names, "|"),
		Short:     "Messages completed per second, with every tuple tracked",
		ValidArgs: names,
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) (failure error) {
			t, err := workloads[args[0]](s.withParallelism(args[0]))
			if err != nil {
				return err
			}
			if s.partnerOf != "" {
				return t.runAsPartner(cmd, s.partnerOf)
			}
			t.store = cmp.Or(s.store, t.store)
			if err := t.checkWorkers(s.workers); err != nil {
				return err
			}
			t.faulty = s.faults != ""
			if t.faulty {
				injector, err := faults.New(s.faults)
				if err != nil {
					return err
				}
				t.options = append(t.options, injector.Option())
			}
			if s.telemetry != "" {
				options, stop, err := startTelemetry(cmd.Context(), s.telemetry)
				if err != nil {
					return err
				}
				defer func() { failure = errors.Join(failure, stop()) }()
				t.options = append(t.options, options...)
			}
			m, err := c.measure(cmd.Context(), t)
			if err != nil {
				return err
			}
			if m.completed == 0 {
				return errNothingCompleted
			}
			return c.print(cmd, throughputOf("holdfast", args[0], m, t.answer))
		},
	}
	cmd.Flags().StringVar(&s.payload, "payload", "string", "the `type` of a message: string, bytes or struct (not for wordcount)")
	cmd.Flags().IntVar(&s.bytes, "bytes", 100, "the size of a string or bytes payload")
	cmd.Flags().IntVar(&s.tasks, "tasks", 0, "tasks of each bolt but wordcount's counters, if not the workload's own number")
	cmd.Flags().StringVar(&s.store, "store", "", "the `kind` of store, if not the workload's own: memory, file or redis")
	cmd.Flags().IntVar(&s.submitters, "submitters", 256, "goroutines that call Submit, for submit")
	cmd.Flags().IntVar(&s.keys, "keys", 1000, "how many keys there are, for keyed")
	cmd.Flags().StringVar(&s.window, "window", "none", "the `kind` of window, for keyed: none, tumbling, sliding, sessions or counting")
	cmd.Flags().Int64Var(&s.events, "events", 0, "the size of a query's input, if not its standard one")
	cmd.Flags().IntVar(&s.partitions, "partitions", 0, "partitions of the input of a query or of chain, if not 2")
	cmd.Flags().IntVar(&s.workers, "workers", 1, "processes that share a query: 1, or 2 on Redis")
	cmd.Flags().StringVar(&s.faults, "faults", "", "faults to inject, such as split:flaky=0.01")
	cmd.Flags().StringVar(&s.telemetry, "telemetry", "", "export metrics, and traces with this `sampling`: default or all")
	cmd.Flags().StringVar(&s.partnerOf, "partner-of", "", "")
	_ = cmd.Flags().MarkHidden("partner-of") // it has just been added
	return cmd
}
