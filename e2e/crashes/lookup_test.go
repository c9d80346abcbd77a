package crashes

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/internal/proctest"
	"github.com/holdfast/holdfast/spout"
)

const (
	lookupLines = 100_000
	lookupKills = 6
	lookupFile  = "players.txt"
	// In each life but the last, the program stalls linesInLife further on, with linesHeld counted and not acked.
	linesInLife = 10_000
	linesHeld   = 2000
	// At this rate each life outlasts the probation of the one before, so that no stall falls in a trial.
	linesPerSecond = 6000
)

type player struct{ Number, Team, Roster int }

// countingTeams looks up the team of each line in a roster that is another in each life of the program.
func countingTeams(t *holdfast.Topology) {
	life, _ := strconv.Atoi(os.Getenv("LIFE"))
	stallAt := (life + 1) * linesInLife
	lines := spout.Lines(lookupFile).Rate(linesPerSecond)
	if life == lookupKills {
		stallAt = 2 * lookupLines
		lines = spout.Lines(lookupFile)
	}
	lookUp := bolt.Map(func(ctx context.Context, line string) (player, error) {
		n, err := strconv.Atoi(line)
		if n >= stallAt {
			time.Sleep(300 * time.Millisecond) // for the counts to be committed
			fmt.Println("stalled")
			<-ctx.Done()
		}
		p := player{Number: n, Team: n % keys, Roster: life}
		if os.Getenv("CHANGE") != "an unused field" {
			p.Team = (n + life) % keys
		}
		return p, err
	})
	count := bolt.CountBy(func(p player) int { return p.Team })
	if os.Getenv("CHANGE") == "the key, with an identity" {
		count = count.Identity(func(p player) string { return strconv.Itoa(p.Number) })
	}
	players := holdfast.Bolt(holdfast.Spout(t, "lines", lines), "look-up", lookUp)
	holdfast.Bolt(players, "hold", bolt.Manual(func(_ context.Context, p *bolt.Tuple[player], _ *bolt.Collector[bolt.None]) error {
		if p.Value.Number >= stallAt-linesHeld {
			return nil
		}
		return p.Ack()
	}))
	counts := holdfast.Bolt(players, "count", count, holdfast.Tasks(3))
	holdfast.Bolt(counts, "print", bolt.Sink(func(_ context.Context, r tally) error {
		_, err := fmt.Printf("count %d %d\n", r.Key, r.Value)
		return err
	}))
}

func TestGuarantee6LinesCountOnceThoughTheirLookupChangesAtEachKill(t *testing.T) {
	var lines strings.Builder
	for n := range lookupLines {
		fmt.Fprintln(&lines, n)
	}
	for _, change := range []string{"the key", "the key, with an identity", "an unused field"} {
		t.Run(change, func(t *testing.T) {
			t.Parallel()
			folder := t.TempDir()
			must(t, os.WriteFile(filepath.Join(folder, lookupFile), []byte(lines.String()), 0o600))
			start := func(life int) *proctest.Process {
				env := []string{"LIFE=" + strconv.Itoa(life), "CHANGE=" + change}
				return proctest.Command{Args: []string{"teams"}, Dir: folder, Env: env}.Start(t)
			}
			for life := range lookupKills {
				p := start(life)
				p.Stdout.Await("stalled")
				p.Kill()
			}
			last := start(lookupKills).Want(0)
			total := 0
			for _, match := range regexp.MustCompile(`count \d+ (\d+)`).FindAllStringSubmatch(last.Stdout.String(), -1) {
				n, _ := strconv.Atoi(match[1])
				total += n
			}
			if total != lookupLines {
				t.Errorf("%d lines were counted, want %d", total, lookupLines)
			}
		})
	}
}
