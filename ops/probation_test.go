package ops

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/proctest"
)

func TestGuarantee5AMessageThatKillsTheProcessIsDeadLetteredAlone(t *testing.T) {
	for name, c := range map[string]struct {
		names, restarts int
		killers         []int
		flags           []string
	}{
		"from a cursor":        {200, 9, []int{137}, nil},
		"from a journal":       {200, 9, []int{137}, []string{"--journal"}},
		"two among many":       {20_000, 18, []int{9000, 17_000}, []string{"--tasks", "greet=4"}},
		"the first of all":     {200, 9, []int{0}, nil},
		"with a single chance": {200, 7, []int{137}, []string{"--attempts", "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			var names []string
			for i := range c.names {
				names = append(names, map[bool]string{false: fmt.Sprint(i), true: "kill"}[slices.Contains(c.killers, i)])
			}
			command := proctest.Command{Dir: t.TempDir(), Args: slices.Concat(c.flags, names)}
			greeted := map[string]bool{}
			for restarts := 0; ; restarts++ {
				p := command.Start(t)
				status := p.Wait()
				for line := range strings.Lines(p.Stdout.String()) {
					greeted[line] = true
				}
				if status != -1 {
					p.Want(1, fmt.Sprintf(`dead letters \(%d, with 0 tolerated\)`, len(c.killers)), `names \(task 0 on .*\): crashed`)
					t.Logf("%d restarts", restarts)
					break
				}
				if restarts == c.restarts {
					t.Fatalf("it still dies after %d restarts:\n%s", restarts, p.Stderr)
				}
			}
			if len(greeted) != c.names-len(c.killers) {
				t.Errorf("%d of %d were greeted", len(greeted), c.names)
			}
		})
	}
}
