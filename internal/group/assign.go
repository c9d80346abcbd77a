package group

import (
	"cmp"
	"maps"
	"slices"
)

// nobody is the owner or the target of a unit that has none.
const nobody ID = 0

// assign decides who stands by, and who should hold each unit. The units of a set are
// spread evenly, and as few as possible are moved for that. It changes nothing if called again.
func (v *View) assign() {
	v.chooseStandbys()
	all := v.offerAll()
	sets := map[string][]string{}
	totals := map[ID]int{}
	for unit, lease := range v.Leases {
		set, _ := SplitUnit(unit)
		sets[set] = append(sets[set], unit)
		totals[lease.Target]++
	}
	for _, set := range slices.Sorted(maps.Keys(sets)) {
		// Numbered parts sort by their numbers.
		slices.SortFunc(sets[set], func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
		v.spread(sets[set], all, totals)
	}
}

// offers has the units that each member offers.
type offers map[ID]map[string]bool

// offerAll makes known each unit that a member offers.
func (v *View) offerAll() offers {
	all := offers{}
	for _, m := range v.Members {
		all[m.ID] = m.Units()
		for unit := range all[m.ID] {
			v.Offer(unit)
		}
	}
	return all
}

// chooseStandbys goes by seniority. A member stands by if each of its components has enough workers.
func (v *View) chooseStandbys() {
	running := map[string]int{}
	for i := range v.Members {
		m := &v.Members[i]
		if m.Leaving {
			continue
		}
		needsWorker := func(component string) bool { return running[component] < m.MaxWorkers }
		m.Standby = m.MaxWorkers > 0 && !slices.ContainsFunc(m.Components, needsWorker)
		if m.Standby {
			continue
		}
		for _, component := range m.Components {
			running[component]++
		}
	}
}

// spread assigns the units of one set. Totals counts each member's units of all sets.
func (v *View) spread(units []string, all offers, totals map[ID]int) {
	b := balance{leases: v.Leases, candidates: map[string][]ID{}, load: map[ID]int{}, totals: totals}
	for _, unit := range units {
		lease := v.Leases[unit]
		if v.Member(lease.Owner) == nil {
			lease.Owner = nobody
		}
		v.Leases[unit] = lease
		b.add(unit, v.candidates(unit, lease.Owner, all))
	}
	b.placeLeftovers(units)
	b.level(units)
	for _, unit := range units {
		if lease := v.Leases[unit]; lease.Owner == nobody { // so nobody has to hand it over
			v.Leases[unit] = Lease{Owner: lease.Target, Target: lease.Target}
		}
	}
}

// balance chooses the targets of the units of one set.
type balance struct {
	leases     map[string]Lease
	candidates map[string][]ID
	// load counts each member's units of this set. totals counts those of all sets, and breaks ties.
	load, totals map[ID]int
}

// add counts a unit, and takes it from a target that cannot have it.
func (b *balance) add(unit string, candidates []ID) {
	target := b.leases[unit].Target
	b.candidates[unit] = candidates
	b.load[target]++
	if !slices.Contains(candidates, target) {
		b.move(unit, nobody)
	}
}

// placeLeftovers gives each unit with no target to its lightest candidate.
func (b *balance) placeLeftovers(units []string) {
	for _, unit := range units {
		if b.leases[unit].Target == nobody && len(b.candidates[unit]) > 0 {
			b.move(unit, b.lightest(unit))
		}
	}
}

// level moves units from the heaviest members down, to candidates that have at least two fewer.
func (b *balance) level(units []string) {
	for load := b.loadBelow(len(units) + 1); load > 1; load = b.loadBelow(load) {
		for _, unit := range slices.Backward(units) {
			from := b.leases[unit].Target
			if from == nobody || b.load[from] != load {
				continue
			}
			if to := b.lightest(unit); b.load[to] < load-1 {
				b.move(unit, to)
			}
		}
	}
}

// loadBelow returns the highest load that is less than a limit, or zero.
func (b *balance) loadBelow(limit int) (highest int) {
	for _, load := range b.load {
		if load < limit {
			highest = max(highest, load)
		}
	}
	return highest
}

func (b *balance) lightest(unit string) ID {
	return slices.MinFunc(b.candidates[unit], func(x, y ID) int { return cmp.Or(b.load[x]-b.load[y], b.totals[x]-b.totals[y]) })
}

func (b *balance) move(unit string, to ID) {
	lease := b.leases[unit]
	b.load[lease.Target]--
	b.totals[lease.Target]--
	b.load[to]++
	b.totals[to]++
	b.leases[unit] = Lease{Owner: lease.Owner, Target: to}
}

// candidates returns who could hold a unit: those who read it, or else any who could see
// its pending messages through, or else its owner, until that has left.
func (v *View) candidates(unit string, owner ID, all offers) []ID {
	set, _ := SplitUnit(unit)
	var readers, others []ID
	for i := range v.Members {
		m := &v.Members[i]
		offer, offered := m.Offers[set]
		reads := all[m.ID][unit]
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
	case len(others) > 0 || owner == nobody:
		return others
	}
	return []ID{owner}
}
