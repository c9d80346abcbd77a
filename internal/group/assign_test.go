package group

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func TestUnitsAreSpreadEvenlyAndMoveAsLittleAsPossible(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var parts []string
		for i := range rapid.IntRange(1, 40).Draw(t, "parts") {
			parts = append(parts, strconv.Itoa(i))
		}
		v, last, limit := new(View), ID(0), rapid.IntRange(0, 5).Draw(t, "max workers")
		loads := func() map[ID]int {
			loads := map[ID]int{}
			runners, _ := v.Runners("bolt")
			for _, m := range runners {
				loads[m.ID] = 0
			}
			for _, part := range parts {
				loads[v.Leases[Unit("shared", part)].Target]++
			}
			return loads
		}
		change := func(do func()) {
			before, had := maps.Clone(v.Leases), loads()
			do()
			v.assign()
			if again := v.clone(); !reflect.DeepEqual(func() *View { again.assign(); return again.clone() }(), v.clone()) {
				t.Fatal("a second assignment differs")
			}
			now, moved, needed := loads(), 0, 0
			for _, part := range parts {
				if unit := Unit("shared", part); before[unit].Target != v.Leases[unit].Target {
					moved++
				}
			}
			for id, n := range now {
				needed += max(n-had[id], 0)
			}
			counts, active := slices.Collect(maps.Values(now)), min(len(v.Members), max(limit, 100*(1-min(limit, 1))))
			if len(v.Members) > 0 && (slices.Max(counts)-slices.Min(counts) > 1 || len(now) != active || moved != needed) {
				t.Fatalf("the loads went from %v to %v in %d moves", had, now, moved)
			}
			for _, m := range v.Members {
				if v.Leases[Unit("own", "0"+m.suffix())].Target != m.ID {
					t.Fatalf("member %d does not get its own partition: %v", m.ID, v.Leases)
				}
			}
			for unit, lease := range v.Leases {
				if owner := before[unit].Owner; v.Member(owner) != nil && lease.Owner != owner || lease.Owner == 0 && len(v.Members) > 0 {
					t.Fatalf("unit %s went from %v to %v", unit, before[unit], lease)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"join": func(*rapid.T) {
				last++
				change(func() {
					v.Add(Member{ID: last, Components: []string{"bolt"}, MaxWorkers: limit, Offers: map[string]Offer{"shared": {Parts: parts}, "own": {Parts: []string{"0"}, Each: true}}})
				})
			},
			"die": func(t *rapid.T) {
				if len(v.Members) == 0 {
					t.Skip()
				}
				change(func() { v.Remove(rapid.SampledFrom(v.Members).Draw(t, "member").ID) })
			},
			"hand over": func(*rapid.T) {
				for unit, lease := range v.Leases {
					v.Leases[unit] = Lease{lease.Target, lease.Target}
				}
			},
		})
	})
}
