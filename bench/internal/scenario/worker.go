package scenario

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/bench/internal/oracle"
	"github.com/holdfast/holdfast/bench/internal/subject"
	"github.com/holdfast/holdfast/internal/redisserver"
)

const (
	// restartPause keeps a worker that fails by itself, as it does if Redis is
	// down at its start, from spinning.
	restartPause = 100 * time.Millisecond
	keptLogBytes = 4000
)

// worker supervises the subject's process, as systemd or Kubernetes would.
type worker struct {
	run *run

	mu      sync.Mutex
	process *os.Process
	stdin   io.WriteCloser
	faults  []string
	until   uint64
	ending  bool
}

// change alters the orders, which a later process gets too.
func (w *worker) change(do func(*worker)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do(w)
	w.send(subject.Orders{})
}

func (w *worker) send(orders subject.Orders) {
	if w.stdin == nil {
		return
	}
	orders.Faults, orders.Until = fmt.Sprintf("seed=%d,%s", w.run.Seed, strings.Join(w.faults, ",")), w.until
	_ = json.NewEncoder(w.stdin).Encode(orders) // a process that has died is replaced
	if w.ending {
		_ = w.stdin.Close()
	}
}

func (w *worker) kill() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.process != nil {
		_ = w.process.Kill() // it may have died already
	}
}

// supervise starts one process after another, until one has ended as it was told to.
func (w *worker) supervise(ctx context.Context) error {
	for {
		var log bytes.Buffer
		started, err := w.serve(ctx, &log)
		exit, exited := errors.AsType[*exec.ExitError](err)
		if err == nil || !exited && ctx.Err() == nil {
			return err
		}
		tail := log.String()[max(log.Len()-keptLogBytes, 0):]
		// A restart would hide what is wrong with the engine. So a worker may only be
		// killed, with status -1, or fail to start, with status 1.
		if ctx.Err() != nil || !w.run.kills || exit.ExitCode() > 1 || exit.ExitCode() == 1 && started {
			return fmt.Errorf("the worker: %w\n%s", err, tail)
		}
		w.run.locked(func() { w.run.result.Restarts++ })
		if exit.ExitCode() == 1 {
			_, reason, _ := strings.Cut(tail, "Error: ")
			w.run.locked(func() { w.run.result.Exits = append(w.run.result.Exits, strings.TrimSpace(reason)) })
			time.Sleep(restartPause)
		}
	}
}

// serve runs one process, and says whether it got as far as to report anything.
func (w *worker) serve(ctx context.Context, log io.Writer) (started bool, _ error) {
	r := w.run
	cmd := exec.CommandContext(ctx, r.Subject[0], r.Subject[1:]...)
	cmd.Stderr, cmd.SysProcAttr = log, redisserver.DiesWithParent()
	stdin, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	if err := errors.Join(err1, err2); err != nil {
		return false, err
	}
	if err := cmd.Start(); err != nil {
		return false, err
	}
	orders := r.orders
	r.locked(func() {
		r.oracle.Restart()
		r.timeline.Gauges[oracle.Unsent] = oracle.Sources
		orders.Resume, orders.Life = r.oracle.Promised(0), uint16(r.result.Restarts)
	})
	w.mu.Lock()
	w.process, w.stdin = cmd.Process, stdin
	w.send(orders)
	w.mu.Unlock()

	// A kill may cut the last event short, and that one was never reported.
	buffer := make([]byte, 256<<10)
	for held := 0; ; started = true {
		n, err := stdout.Read(buffer[held:])
		if err != nil {
			return started, cmd.Wait()
		}
		whole := (held + n) / oracle.EventBytes * oracle.EventBytes
		r.note(buffer[:whole])
		held = copy(buffer, buffer[whole:held+n])
	}
}
