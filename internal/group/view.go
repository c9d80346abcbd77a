package group

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
)

// slotMark comes before a worker's slot, in the name of a partition that is that worker's own.
const slotMark = "!"

// ID names a member.
type ID = replay.WorkerID

// View is the state of a group. One that has been handed out does not change.
type View struct {
	// Version counts the changes, and Layout is the last version in which members or leases changed.
	Version uint64 `cbor:"version"`
	Layout  uint64 `cbor:"layout"`
	// Members are in the order in which they joined.
	Members []Member `cbor:"members"`
	// Leases are by unit: a set of partitions and one of its parts, with a slash between.
	Leases map[string]Lease `cbor:"leases"`
	// Crashed lists the latest members to have vanished. Crashes counts those that
	// followed closely on each other, and LastCrash is when the last did, in Unix milliseconds by the server's clock.
	Crashed   []ID  `cbor:"crashed"`
	Crashes   int   `cbor:"crashes"`
	LastCrash int64 `cbor:"last_crash"`
	// Handovers has the units that have been handed over, until their next owners have read them.
	Handovers map[string]Handover `cbor:"handovers,omitempty"`
	// Probation lists the members that have yet to run their suspects. In isolation it is the first one's turn.
	Probation []ID `cbor:"probation"`
	Run
}

// Run is the part of a view that lasts from when a worker founds the group until the last has left.
type Run struct {
	Founder ID        `cbor:"founder"`
	Founded time.Time `cbor:"founded"`
	// Open is set once the founder has decided what to keep of an earlier run. Until then nobody runs.
	Open bool `cbor:"open"`
	// Redrive says that dead letters from before the founding are to be tried again.
	Redrive bool `cbor:"redrive"`
	Paused  bool `cbor:"paused"`
	// Manifest is that of the newest member, which has all that the others' have.
	Manifest map[string]map[string]string `cbor:"manifest"`
	// Ended lists the components of a bounded run whose messages have all settled. Sealed
	// adds those of an earlier run whose end had reached a state.
	Ended  []string `cbor:"ended"`
	Sealed []string `cbor:"sealed"`
	// Adjourned is the count of crashes of a probation that ended while some unit had no owner. It goes on when that has one.
	Adjourned int `cbor:"adjourned,omitempty"`
	// Loss, if it has an id, stops every member.
	Loss journal.Loss `cbor:"loss,omitzero"`
	// Outcome is set when a bounded run is over.
	Outcome Outcome `cbor:"outcome"`
}

// Outcome is how a bounded run has ended.
type Outcome string

// The outcomes.
const (
	Finished Outcome = "finished"
	Withheld Outcome = "withheld"
	// CutShort means that a member has gone with part of an input that only it could read.
	CutShort Outcome = "cut short"
)

// Member is a worker, as it has declared itself.
type Member struct {
	ID   ID     `cbor:"id"`
	Name string `cbor:"name"`
	// Format is the version of the stored format that it writes. It is zero for version 1.
	Format int `cbor:"format,omitempty"`
	// Components are those that it runs, and Tasks has the task counts of the bolts among them.
	Components []string       `cbor:"components"`
	Tasks      map[string]int `cbor:"tasks"`
	// Offers has the partitions that it can hold, by set.
	Offers map[string]Offer `cbor:"offers"`
	// MaxWorkers, if set, is how many may run its components before it stands by.
	MaxWorkers int `cbor:"max_workers"`
	// Alone, if set, is why it cannot share the run.
	Alone string `cbor:"alone"`

	// Slot is the lowest number that no other member had when it joined.
	Slot    int  `cbor:"slot"`
	Standby bool `cbor:"standby"`
	Leaving bool `cbor:"leaving"`
	// Relieved says that it is leaving and may go at any moment. It gets no work, even if all others leave too.
	Relieved bool `cbor:"relieved,omitempty"`
}

// Offer is the partitions of a source or a state.
type Offer struct {
	Parts []string `cbor:"parts"`
	// Each means that every worker has these parts for itself, named after its slot.
	Each bool `cbor:"each"`
	// Sticky parts cannot go on from where they were, and so are never moved for balance.
	Sticky bool `cbor:"sticky"`
}

// Lease says who holds a unit, and who should. The owner hands it over.
type Lease struct {
	Owner  ID `cbor:"owner"`
	Target ID `cbor:"target"`
}

// Handover is what the last owner of a unit wrote before it passed the lease on. It keeps a copy meanwhile.
type Handover struct {
	From ID `cbor:"from"`
	// Revisions has those of the unit's partitions, by their stored names.
	Revisions map[string]uint64 `cbor:"revisions"`
}

// HandOver passes a lease on to its target. With no revisions, what an earlier owner has handed over still stands.
func (v *View) HandOver(unit string, revisions map[string]uint64) {
	lease := v.Leases[unit]
	v.Leases[unit] = Lease{Owner: lease.Target, Target: lease.Target}
	if len(revisions) == 0 {
		return
	}
	if v.Handovers == nil {
		v.Handovers = map[string]Handover{}
	}
	v.Handovers[unit] = Handover{From: lease.Owner, Revisions: revisions}
}

// Unit returns the name of a part of a set.
func Unit(set, part string) string { return set + "/" + part }

// SplitUnit is the reverse of [Unit].
func SplitUnit(unit string) (set, part string) {
	set, part, _ = strings.Cut(unit, "/")
	return set, part
}

// Member returns the member with an id, or nil.
func (v *View) Member(id ID) *Member {
	if i := slices.IndexFunc(v.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return &v.Members[i]
	}
	return nil
}

func (v *View) memberIDs() []ID {
	ids := make([]ID, len(v.Members))
	for i := range v.Members {
		ids[i] = v.Members[i].ID
	}
	return ids
}

// others returns the ids of the members but for one.
func (v *View) others(self ID) []ID {
	return slices.DeleteFunc(v.memberIDs(), func(id ID) bool { return id == self })
}

// Add makes a worker a member.
func (v *View) Add(m Member) {
	m.Slot = 0
	for slices.ContainsFunc(v.Members, func(other Member) bool { return other.Slot == m.Slot }) {
		m.Slot++
	}
	v.Members = append(v.Members, m)
}

// Remove takes a member out.
func (v *View) Remove(id ID) {
	if m := v.Member(id); m != nil && v.Open && v.Outcome == "" && len(v.Members) > 1 {
		for set, offer := range m.Offers {
			if offer.Each && offer.Sticky && !slices.Contains(v.Ended, set) {
				v.Outcome = CutShort
			}
		}
	}
	v.Members = slices.DeleteFunc(v.Members, func(m Member) bool { return m.ID == id })
	v.Probation = slices.DeleteFunc(v.Probation, func(other ID) bool { return other == id })
}

// Offer makes a unit known, so that it is leased.
func (v *View) Offer(unit string) {
	if v.Leases == nil {
		v.Leases = map[string]Lease{}
	}
	if _, known := v.Leases[unit]; !known {
		v.Leases[unit] = Lease{}
	}
}

// Runners returns the members that a component's work should go to. Those that are
// leaving count only if there are no others, and staying is then false.
func (v *View) Runners(component string) (runners []*Member, staying bool) {
	for _, leaving := range []bool{false, true} {
		for i := range v.Members {
			m := &v.Members[i]
			if m.Leaving == leaving && !m.Standby && !m.Relieved && slices.Contains(m.Components, component) {
				runners = append(runners, m)
			}
		}
		if len(runners) > 0 {
			return runners, !leaving
		}
	}
	return nil, false
}

// Units returns the units that the member offers. A nil member offers none.
func (m *Member) Units() map[string]bool {
	if m == nil {
		return nil
	}
	units := map[string]bool{}
	for set, offer := range m.Offers {
		for _, part := range offer.Parts {
			if offer.Each {
				part += m.suffix()
			}
			units[Unit(set, part)] = true
		}
	}
	return units
}

func (m *Member) suffix() string {
	if m.Slot == 0 {
		return ""
	}
	return slotMark + strconv.Itoa(m.Slot)
}
