package ops

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/internal/proctest"
	"github.com/holdfast/holdfast/spout"
)

// TestMain's program greets each of its arguments, but for a few that misbehave.
func TestMain(m *testing.M) {
	proctest.Main(m, func() {
		greeting := flag.String("greeting", "hello", "what to say")
		Main("greeter", func(t *holdfast.Topology, args []string) error {
			holdfast.Bolt(holdfast.Spout(t, "names", spout.Slice(args)), "greet", bolt.Sink(func(ctx context.Context, name string) error {
				switch name {
				case "hang":
					slog.Info("hanging")
					<-ctx.Done()
					return ctx.Err()
				case "poison":
					return bolt.Permanent(errors.New("not a name"))
				}
				_, err := fmt.Println(*greeting, name)
				return err
			}))
			return nil
		})
	})
}

func TestOwnFlagsAndArgumentsMix(t *testing.T) {
	p := proctest.Run(t, "ann", "--greeting", "hi", "--tasks", "greet=1", "bob").Want(0, `^greeter: accepted 2, completed 2, replayed 0, dead 0 in \S+\n$`)
	if got := p.Stdout.String(); got != "hi ann\nhi bob\n" {
		t.Errorf("got %q", got)
	}
}

func TestHelpAndUsageErrors(t *testing.T) {
	proctest.Run(t, "--help").Want(0).Stdout.Await(`(?s)--greeting string +what to say.*--tasks NAME=N.*HOLDFAST_`)
	proctest.Run(t, "--greting").Want(2, "unknown flag: --greting", "--help")
}

func TestDeadLettersFailTheProgram(t *testing.T) {
	proctest.Run(t, "ann", "poison").Want(1, "completed 1, replayed 0, dead 1", "withheld", "not a name")
	proctest.Run(t, "ann", "poison", "--tolerate-dead-letters=1", "--log-json").Want(0, `"msg":"a message became a dead letter"`)
}

func TestTheSecondSignalForcesTheStop(t *testing.T) {
	p := proctest.Run(t, "--drain-timeout", "1h", "--timeout", "1h", "hang")
	p.Stderr.Await("hanging")
	p.Signal(syscall.SIGTERM)
	p.Stderr.Await("draining")
	p.Signal(syscall.SIGINT)
	p.Want(130, "accepted 1, completed 0, replayed 0, dead 0, pending 1", "stopped without draining")
}
