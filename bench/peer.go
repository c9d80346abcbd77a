package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/bench/internal/auction"
	"github.com/holdfast/holdfast/bench/peers/flink"
	"github.com/holdfast/holdfast/bench/peers/loop"
	"github.com/holdfast/holdfast/bench/peers/streams"
)

const peerWorkloads = `  flink     each query, wordcount, chain and chain-unchained
  loop      each query
  streams   durable`

func peerCommand(c *common) *cobra.Command {
	var events int64
	cmd := &cobra.Command{
		Use:   "peer flink|loop|streams WORKLOAD",
		Short: "The throughput of another system",
		Long:  "The throughput of another system. These are the workloads of each:\n\n" + peerWorkloads,
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if events < 0 {
				return fmt.Errorf("--events is %d, and must be above zero", events)
			}
			result, err := c.measurePeer(cmd.Context(), args[0], args[1], events)
			if err != nil {
				return err
			}
			return c.print(cmd, result)
		},
	}
	cmd.Flags().Int64Var(&events, "events", 0, "the size of a query's input, if not its standard one")
	return cmd
}

func (c *common) measurePeer(ctx context.Context, peer, workload string, events int64) (throughput, error) {
	query, isQuery := auction.Queries[workload]
	events = cmp.Or(events, query.Events)
	switch {
	case peer == "flink" && isQuery:
		return decodeThroughput(flink.Query(ctx, workload, events))
	case peer == "flink" && (workload == "chain" || workload == "chain-unchained"):
		return decodeThroughput(flink.Endless(ctx, workload, nil, c.duration()))
	case peer == "flink" && workload == "wordcount":
		text, err := corpus()
		if err != nil {
			return throughput{}, err
		}
		return decodeThroughput(flink.Endless(ctx, workload, text, c.duration()))
	case peer == "loop" && isQuery:
		return measureLoop(workload, events)
	case peer == "streams" && workload == "durable":
		return c.measureStreams(ctx)
	}
	return throughput{}, fmt.Errorf("peer %q has no workload %q. These are the workloads of each:\n%s", peer, workload, peerWorkloads)
}

// decodeThroughput reads the output of a program, unless that has failed.
func decodeThroughput(output []byte, failure error) (t throughput, _ error) {
	if failure != nil {
		return t, failure
	}
	if err := json.Unmarshal(output, &t); err != nil {
		return t, fmt.Errorf("the result %q: %w", output, err)
	}
	return t, nil
}

func measureLoop(query string, events int64) (throughput, error) {
	var done int64
	meter := meter{completed: func() int64 { return done }}
	before, err1 := meter.sample()
	digest, err2 := loop.Answer(query, events)
	done = events
	m, err3 := meter.since(before)
	return throughputOf("loop", query, m, &answer{events: events, digest: digest}), errors.Join(err1, err2, err3)
}

func (c *common) measureStreams(ctx context.Context) (throughput, error) {
	debug.SetGCPercent(streams.GCPercent)
	store, err := startStore(ctx, "redis")
	if err != nil {
		return throughput{}, err
	}
	defer store.close()
	queue := streams.New(redis.NewClient(&redis.Options{Addr: store.server.Addr}))
	stop := make(chan struct{})
	ended := make(chan error, 1)
	go func() { ended <- queue.Run(ctx, stop) }()
	m, err := c.watch(ctx, &meter{scratch: store, completed: queue.Completed})
	close(stop)
	if err := errors.Join(err, <-ended); err != nil {
		return throughput{}, err
	}
	if m.completed == 0 {
		return throughput{}, errNothingCompleted
	}
	return throughputOf("streams", "durable", m, nil), nil
}
