// Command bench measures holdfast through its public API, alone or beside other systems.
//
//	go run ./bench faults SCENARIO|all|list [--seed N] [--seconds N] [--json] [--report FILE.html]
//	go run ./bench throughput WORKLOAD [--seconds N] [--json]
//	go run ./bench throughput QUERY [--events N] [--store KIND] [--workers 2] [--json]
//	go run ./bench compare COMPARISON...|queries|all [--store KIND] [--workers 2] [--rounds N] [--json]
//	go run ./bench peer flink|loop|streams WORKLOAD [--seconds N] [--events N] [--json]
//	go run ./bench latency [--rate N] [--seconds N] [--json]
//	go run ./bench recovery [--messages N] [--store KIND] [--json]
//	go run ./bench idle [--seconds N] [--json]
//	go run ./bench build [--rounds N] [--types N] [--json]
//
// Each command checks that its totals add up, and fails if they do not.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// common is the flags of every command.
type common struct {
	seconds float64
	warmUp  time.Duration
	json    bool
	profile string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	var c common
	root := &cobra.Command{Use: "bench", Short: "Measure holdfast", SilenceUsage: true}
	root.CompletionOptions.DisableDefaultCmd = true
	f := root.PersistentFlags()
	f.Float64Var(&c.seconds, "seconds", 10, "how long to measure")
	f.DurationVar(&c.warmUp, "warm-up", 2*time.Second, "how long to run before that")
	f.BoolVar(&c.json, "json", false, "print the result as a line of JSON")
	f.StringVar(&c.profile, "cpuprofile", "", "write a CPU profile of the measurement to a `file`")
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		if !(c.seconds > 0) {
			return fmt.Errorf("--seconds is %v, and must be above zero", c.seconds)
		}
		return nil
	}
	root.AddCommand(throughputCommand(&c), latencyCommand(&c), idleCommand(&c), recoveryCommand(&c))
	root.AddCommand(faultsCommand(&c), buildCommand(&c), compareCommand(&c), peerCommand(&c), subjectCommand())
	return root
}

func (c *common) duration() time.Duration { return time.Duration(c.seconds * float64(time.Second)) }

func (c *common) print(cmd *cobra.Command, result fmt.Stringer) error {
	if c.json {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), result)
	return err
}

// profiled runs do under the CPU profiler, if one was asked for.
func (c *common) profiled(do func() error) error {
	if c.profile == "" {
		return do()
	}
	file, err := os.Create(c.profile)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	return do()
}
