package ops

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/holdfast/holdfast"
)

const (
	progressEvery = 200 * time.Millisecond
	eraseLine     = "\r\x1b[K"
)

// console is standard error, with a status line that makes way for other text.
// It is safe for concurrent use.
type console struct {
	file *os.File

	mu    sync.Mutex
	shown bool
}

func newConsole(file *os.File) *console { return &console{file: file} }

func (c *console) Write(p []byte) (int, error) {
	c.setStatus("")
	return c.file.Write(p)
}

func (c *console) setStatus(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shown || line != "" {
		fmt.Fprint(c.file, eraseLine+line)
	}
	c.shown = line != ""
}

// showProgress keeps the status line of a bounded run up to date, if the console
// is a terminal, until the returned function is called.
func (c *console) showProgress(t *holdfast.Topology, began time.Time) (stop func()) {
	if !term.IsTerminal(int(c.file.Fd())) {
		return func() {}
	}
	done := make(chan struct{})
	var ticking sync.WaitGroup
	ticking.Go(func() {
		ticker := time.NewTicker(progressEvery)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				if stats := t.Stats(); stats.Bounded {
					c.setStatus(c.fit(progressLine(stats, time.Since(began))))
				}
			}
		}
	})
	return func() {
		close(done)
		ticking.Wait()
	}
}

// fit cuts a line that would wrap, since only its last row could be erased.
func (c *console) fit(line string) string {
	if width, _, err := term.GetSize(int(c.file.Fd())); err == nil && width > 1 && len(line) >= width {
		return line[:width-1]
	}
	return line
}

func progressLine(s holdfast.Stats, elapsed time.Duration) string {
	line := fmt.Sprintf("%d completed (%.0f/s), %d pending, %d replayed, %d dead",
		s.Completed, float64(s.Completed)/elapsed.Seconds(), s.Pending, s.Replayed, s.Dead)
	if s.Progress > 0 {
		return fmt.Sprintf("%3.0f%% read, %s", 100*s.Progress, line)
	}
	return line
}
