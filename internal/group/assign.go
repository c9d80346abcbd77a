package group

import (
	"cmp"
	"maps"
	"slices"
)

// assign decides who stands by, and who should hold each unit. The units of a set are
// spread evenly, and as few as possible are moved for that. It changes nothing if called again.
func (v *View) assign() {
	v.chooseStandbys()
	for i := range v.Members {
		m := &v.Members[i]
		for set, offer := range m.Offers {
			for _, part := range offer.Parts {
				if offer.Each {
					part += m.suffix()
				}
				v.Offer(Unit(set, part))
			}
		}
	}
	sets, totals := map[string][]string{}, map[ID]int{}
	for unit, lease := range v.Leases {
		set, _ := SplitUnit(unit)
		sets[set] = append(sets[set], unit)
		totals[lease.Target]++
	}
	for _, set := range slices.Sorted(maps.Keys(sets)) {
		// Numbered parts sort by their numbers.
		slices.SortFunc(sets[set], func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
		v.spread(sets[set], totals)
	}
}

// chooseStandbys goes by seniority. A member stands by if each of its components has enough workers.
func (v *View) chooseStandbys() {
	running := map[string]int{}
	for i := range v.Members {
		m := &v.Members[i]
		if m.Leaving {
			continue
		}
		m.Standby = m.MaxWorkers > 0 && !slices.ContainsFunc(m.Components, func(c string) bool { return running[c] < m.MaxWorkers })
		for _, c := range m.Components {
			if !m.Standby {
				running[c]++
			}
		}
	}
}

// spread assigns the units of one set. Totals counts each member's units of all sets, and breaks ties.
func (v *View) spread(units []string, totals map[ID]int) {
	load, candidates := map[ID]int{}, map[string][]ID{}
	lightest := func(unit string) ID {
		return slices.MinFunc(candidates[unit], func(a, b ID) int { return cmp.Or(load[a]-load[b], totals[a]-totals[b]) })
	}
	target := func(unit string, to ID) {
		lease := v.Leases[unit]
		load[lease.Target], totals[lease.Target] = load[lease.Target]-1, totals[lease.Target]-1
		load[to], totals[to] = load[to]+1, totals[to]+1
		v.Leases[unit] = Lease{lease.Owner, to}
	}
	for _, unit := range units {
		lease := v.Leases[unit]
		if v.Member(lease.Owner) == nil {
			lease.Owner = 0
		}
		v.Leases[unit], candidates[unit] = lease, v.candidates(unit, lease.Owner)
		if load[lease.Target]++; !slices.Contains(candidates[unit], lease.Target) {
			target(unit, 0)
		}
	}
	for _, unit := range units {
		if v.Leases[unit].Target == 0 && len(candidates[unit]) > 0 {
			target(unit, lightest(unit))
		}
	}
	for level := len(units); level > 1; level-- {
		for _, unit := range slices.Backward(units) {
			if from := v.Leases[unit].Target; from != 0 && load[from] == level && load[lightest(unit)] < level-1 {
				target(unit, lightest(unit))
			}
		}
	}
	for _, unit := range units {
		if lease := v.Leases[unit]; lease.Owner == 0 {
			v.Leases[unit] = Lease{lease.Target, lease.Target}
		}
	}
}

// candidates returns who could hold a unit: those who read it, or else any who could see
// its pending messages through, or else its owner, until that has left.
func (v *View) candidates(unit string, owner ID) []ID {
	set, part := SplitUnit(unit)
	var readers, others []ID
	for i := range v.Members {
		m := &v.Members[i]
		offer, offered := m.Offers[set]
		reads := offered && m.Index(set, part) >= 0
		switch {
		case reads && (offer.Each || offer.Sticky && m.ID == owner && !m.Leaving):
			return []ID{m.ID}
		case !offered || m.Standby || m.Leaving:
		case reads:
			readers = append(readers, m.ID)
		default:
			others = append(others, m.ID)
		}
	}
	switch {
	case len(readers) > 0:
		return readers
	case len(others) > 0 || owner == 0:
		return others
	}
	return []ID{owner}
}
