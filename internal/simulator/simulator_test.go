package simulator_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/simulator"
	"github.com/holdfast/holdfast/internal/simulator/model"
	"github.com/holdfast/holdfast/internal/simulator/plan"
)

var (
	firstSeed = flag.Uint64("from", 1, "the first seed, or 0 for a random one")
	seeds     = flag.Uint64("seeds", 0, "how many seeds to run, or 0 to go by time")
	duration  = flag.Duration("for", time.Minute, "for how long to begin new seeds")
	repeat    = flag.Uint64("repeat", 0, "a seed to run again and again, until it fails")
	failures  = flag.Int64("failures", 1, "after how many seeds that fail to stop")
	logs      = flag.String("logs", filepath.Join(os.TempDir(), "holdfast-simulator"), "the folder for the logs of seeds that fail")
)

// shownViolations is how many violations of one seed are printed. Its log has all.
const shownViolations = 3

// TestGuaranteesHoldInSimulatedGroups runs seeds on all cores.
func TestGuaranteesHoldInSimulatedGroups(t *testing.T) {
	if err := os.MkdirAll(*logs, 0o700); err != nil {
		t.Fatal(err)
	}
	// The heap is small and short-lived, so the collector would otherwise take a sixth of the time.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	first := *firstSeed
	if first == 0 {
		first = rand.Uint64N(1 << 40)
	}
	began := time.Now()
	var next, ran atomic.Uint64
	var failed, died, evicted atomic.Int64
	var runners sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		runners.Go(func() {
			for failed.Load() < *failures {
				nth := next.Add(1) - 1
				if *seeds > 0 && nth >= *seeds || *seeds == 0 && time.Since(began) > *duration {
					return
				}
				seed := first + nth
				if *repeat != 0 {
					seed = *repeat
				}
				passed, excuse := simulate(t, seed)
				ran.Add(1)
				if !passed {
					failed.Add(1)
				}
				switch excuse {
				case model.OwnerDied:
					died.Add(1)
				case model.OwnerEvicted:
					evicted.Add(1)
				}
			}
		})
	}
	runners.Wait()
	t.Logf("%d seeds from %d in %v: %d failed. The store lost writes for good in %d as %s, and in %d as %s",
		ran.Load(), first, time.Since(began).Round(time.Second), failed.Load(),
		died.Load(), model.OwnerDied, evicted.Load(), model.OwnerEvicted)
}

// simulate runs one seed. Its log is written as it goes, and stays unless it passes.
func simulate(t *testing.T, seed uint64) (passed bool, excuse model.Excuse) {
	log, err := os.CreateTemp(*logs, fmt.Sprintf("seed-%d-*.log", seed))
	if err != nil {
		t.Error(err)
		return false, model.NoExcuse
	}
	defer log.Close()
	command := fmt.Sprintf("go test ./internal/simulator -repeat %d", seed)
	fmt.Fprintln(log, command)

	var problems []string
	p := plan.Draw(seed)
	history, err := runInBubble(t, p, log)
	if err != nil {
		problems = append(problems, err.Error())
	} else {
		excuse = model.ExcuseOf(history)
		for _, violation := range model.Check(p, history) {
			problems = append(problems, violation.String())
		}
	}
	if len(problems) == 0 {
		return os.Remove(log.Name()) == nil, excuse
	}
	fmt.Fprintln(log, strings.Join(problems, "\n"))
	shown := strings.Join(problems[:min(len(problems), shownViolations)], "\n")
	t.Errorf("seed %d:\n%s\nIts log is %s. To repeat it: %s", seed, shown, log.Name(), command)
	return false, excuse
}

// runInBubble fails if goroutines are left when the simulation is over, or if all of them wait for good.
func runInBubble(t *testing.T, p *plan.Plan, log *os.File) (history *model.History, err error) {
	var bubble string
	defer func() {
		if deadlock := recover(); deadlock != nil {
			left := goroutinesIn(bubble)
			fmt.Fprintln(log, strings.Join(left, "\n\n"))
			err = fmt.Errorf("%v, such as %.400s", deadlock, left[len(left)-1])
		}
	}()
	synctest.Test(t, func(*testing.T) {
		bubble = bubbleName.FindString(string(debug.Stack()))
		history = simulator.Run(p, log)
		time.Sleep(time.Minute) // Goroutines may still be waiting for a timeout.
	})
	return history, nil
}

// bubbleName is how the header of a goroutine's stack names its bubble.
var bubbleName = regexp.MustCompile(`synctest bubble \d+\]`)

func goroutinesIn(bubble string) []string {
	all := make([]byte, 16<<20)
	stacks := strings.Split(string(all[:runtime.Stack(all, true)]), "\n\n")
	return slices.DeleteFunc(stacks, func(stack string) bool { return !strings.Contains(stack, bubble) })
}
