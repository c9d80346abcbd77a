package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
)

// partnerSettles is for the workers to hear of each other, and to share out the partitions.
const partnerSettles = 500 * time.Millisecond

// partner is the second worker of a trial, which is this program with the same workload.
//
// The second worker prints a line when it has joined, and lets its source begin when it reads a line. It prints
// its totals when its run has ended. The end of its standard input stops the run, and then the process.
type partner struct {
	options []holdfast.RunOption
	// totals points to what its bolts have counted, and theirs to where the first worker wants that.
	totals, theirs any
	// joined is closed for the source to begin.
	joined chan struct{}

	process *exec.Cmd
	input   io.WriteCloser
	output  *bufio.Reader
}

// join starts the second worker, and returns its process id when the two have settled.
func (p *partner) join(ctx context.Context, store string) (pid int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	p.process = exec.Command(self, append(os.Args[1:], "--partner-of", store)...)
	p.process.Stderr = os.Stderr
	p.process.SysProcAttr = redisserver.DiesWithParent()
	stdin, err1 := p.process.StdinPipe()
	stdout, err2 := p.process.StdoutPipe()
	if err := errors.Join(err1, err2, p.process.Start()); err != nil {
		return 0, err
	}
	p.input = stdin
	p.output = bufio.NewReader(stdout)
	if _, err := p.output.ReadString('\n'); err != nil {
		return 0, fmt.Errorf("the second worker did not start: %w", p.process.Wait())
	}
	core.Sleep(ctx, partnerSettles)
	return p.process.Process.Pid, nil
}

// begin lets the sources of both workers begin.
func (p *partner) begin() error {
	close(p.joined)
	_, err := fmt.Fprintln(p.input, "begin")
	return err
}

// awaitEnd waits for the second worker's run to end by itself. The process stays, so that it can be measured.
func (p *partner) awaitEnd() {
	_, _ = p.output.Peek(1) // stop reports a failure
}

// stop drains the second worker, and takes its totals.
func (p *partner) stop() error {
	return errors.Join(p.input.Close(), json.NewDecoder(p.output).Decode(p.theirs), p.process.Wait())
}

// runAsPartner is the second worker's side of a [partner].
func (t trial) runAsPartner(cmd *cobra.Command, address string) error {
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	store, err := replay.Open(ctx, address)
	if err != nil {
		return err
	}
	defer store.Close()
	go func() {
		defer stop()
		<-t.topology.Ready()
		fmt.Fprintln(cmd.OutOrStdout(), "joined")
		input := bufio.NewReader(cmd.InOrStdin())
		if _, err := input.ReadString('\n'); err != nil {
			return
		}
		// An endless source is only the first worker's to read, even after that has handed it over.
		if t.answer != nil {
			close(t.partner.joined)
		}
		_, _ = io.Copy(io.Discard, input) // any end will do
	}()
	if err := t.topology.Run(ctx, store, t.partner.options...); err != nil {
		return err
	}
	if err := json.NewEncoder(cmd.OutOrStdout()).Encode(t.partner.totals); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
