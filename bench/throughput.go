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
	// partnerOf is the store of the first worker, if this is the second.
	partnerOf string
	// joined, if set, holds the source back until it is closed.
	joined chan struct{}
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
}

func thousandths(x float64) float64 { return math.Round(x*1e3) / 1e3 }

func (t throughput) String() string {
	return fmt.Sprintf("%s: %d messages/s, %.3f CPU seconds per million, %d MB resident", t.Workload, t.RootsPerS, t.CPUPerMRoot, t.RSSMB)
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
			t, err := workloads[args[0]](s)
			if err != nil {
				return err
			}
			if s.partnerOf != "" {
				return t.runAsPartner(cmd, s.partnerOf)
			}
			t.store = cmp.Or(s.store, t.store)
			if t.faulty = s.faults != ""; t.faulty {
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
				return errors.New("no message completed during the measurement")
			}
			rate, millions := float64(m.completed)/m.took.Seconds(), float64(m.completed)/1e6
			return c.print(cmd, throughput{"holdfast", args[0], int64(rate), thousandths(m.cpu.Seconds() / millions), m.peakBytes >> 20, m.redis.per(millions)})
		},
	}
	cmd.Flags().StringVar(&s.payload, "payload", "string", "the `type` of a message: string, bytes or struct (not for wordcount)")
	cmd.Flags().IntVar(&s.bytes, "bytes", 100, "the size of a string or bytes payload")
	cmd.Flags().IntVar(&s.tasks, "tasks", 1, "tasks of each bolt, but for wordcount's two counters")
	cmd.Flags().StringVar(&s.store, "store", "", "the `kind` of store, if not the workload's own: memory, file or redis")
	cmd.Flags().IntVar(&s.submitters, "submitters", 256, "goroutines that call Submit, for submit")
	cmd.Flags().IntVar(&s.keys, "keys", 1000, "how many keys there are, for keyed")
	cmd.Flags().StringVar(&s.window, "window", "none", "the `kind` of window, for keyed: none, tumbling, sliding, sessions or counting")
	cmd.Flags().StringVar(&s.faults, "faults", "", "faults to inject, such as split:flaky=0.01")
	cmd.Flags().StringVar(&s.telemetry, "telemetry", "", "export metrics, and traces with this `sampling`: default or all")
	cmd.Flags().StringVar(&s.partnerOf, "partner-of", "", "")
	_ = cmd.Flags().MarkHidden("partner-of") // it has just been added
	return cmd
}
