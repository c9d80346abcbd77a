package source

import (
	"testing"
	"testing/synctest"
	"time"
)

// If it did, a worker whose turn comes late would pass it on before it had read its suspects again.
func TestWaitingForATurnDoesNotAgeAPartition(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, before := NewProbation(), time.Now()
		time.Sleep(time.Minute)
		p.Set(true, false, true)
		time.Sleep(time.Second)
		waiting := time.Now()
		time.Sleep(time.Hour)
		p.Set(true, true, true)
		time.Sleep(time.Second)
		during := time.Now()
		time.Sleep(time.Second)
		p.Set(true, true, true)
		for acquired, want := range map[time.Time]time.Duration{before: time.Minute + 2*time.Second, waiting: 2 * time.Second, during: time.Second} {
			if got := p.age(acquired); got != want {
				t.Errorf("acquired after %v: the age is %v, want %v", acquired.Sub(before), got, want)
			}
		}
	})
}
