// Package loop answers the auction queries in plain loops on one core, with no tracking and nothing stored.
// It is the reference for their rows, and a floor on their cost.
package loop

import (
	"fmt"

	"github.com/holdfast/holdfast/bench/internal/auction"
)

// The lengths of windows, in milliseconds.
const (
	tenSeconds = 10_000
	twoSeconds = 2_000
)

// A query reads the first n events, which are in order of time, and gives its rows to a digest.
type query func(n int64, out *auction.Digest)

var queries = map[string]query{
	"q2": selection, "q3": localSellers, "q5": hotAuctions, "q7": highestBid,
	"q8": newSellers, "q11": bidderSessions, "q17": auctionTotals,
}

// Answer returns the digest of a query's rows over the first n events.
func Answer(name string, n int64) (auction.Digest, error) {
	var digest auction.Digest
	query, known := queries[name]
	if !known {
		return digest, fmt.Errorf("the loop has no query %q", name)
	}
	query(n, &digest)
	return digest, nil
}

// windowEnd returns the end of the tumbling window that has a time.
func windowEnd(ms, size int64) int64 { return (ms/size + 1) * size }

func selection(n int64, out *auction.Digest) {
	for i := range n {
		if e := auction.Generate(i); e.IsBid() && e.ID%123 == 0 {
			out.Take(auction.Row{A: e.ID, B: e.Price})
		}
	}
}

// sellers joins people to the auctions that they open, whichever comes first.
type sellers struct {
	known   map[int64]bool
	waiting map[int64][]int64
}

func newJoin() sellers { return sellers{known: map[int64]bool{}, waiting: map[int64][]int64{}} }

func (s sellers) join(e *auction.Event, out *auction.Digest) {
	switch {
	case e.IsPerson():
		s.known[e.ID] = true
		for _, id := range s.waiting[e.ID] {
			out.Take(auction.Row{A: e.ID, B: id})
		}
		delete(s.waiting, e.ID)
	case s.known[e.Who]:
		out.Take(auction.Row{A: e.Who, B: e.ID})
	default:
		s.waiting[e.Who] = append(s.waiting[e.Who], e.ID)
	}
}

func localSellers(n int64, out *auction.Digest) {
	isLocal := func(place string) bool { return place == "Oregon" || place == "Idaho" || place == "California" }
	sellers := newJoin()
	for i := range n {
		if e := auction.Generate(i); e.IsAuction() && e.Category == 10 || e.IsPerson() && isLocal(e.Place) {
			sellers.join(&e, out)
		}
	}
}

func newSellers(n int64, out *auction.Digest) {
	sellers := newJoin()
	var end int64
	for i := range n {
		e := auction.Generate(i)
		if e.MS >= end {
			end = windowEnd(e.MS, tenSeconds)
			clear(sellers.known)
			clear(sellers.waiting)
		}
		if !e.IsBid() {
			sellers.join(&e, out)
		}
	}
}

// slidingCounts has the bids on each auction in a window of ten seconds, and in each of its panes of two.
type slidingCounts struct {
	window map[int64]int64
	panes  [tenSeconds / twoSeconds]map[int64]int64
}

// slide moves the window on by one pane, to a new end, and gives its row.
func (s *slidingCounts) slide(pane map[int64]int64, end int64, out *auction.Digest) {
	for id, bids := range pane {
		s.window[id] += bids
	}
	oldest := &s.panes[end/twoSeconds%int64(len(s.panes))]
	for id, bids := range *oldest {
		s.window[id] -= bids
		if s.window[id] == 0 {
			delete(s.window, id)
		}
	}
	*oldest = pane
	var most int64
	for _, bids := range s.window {
		most = max(most, bids)
	}
	if most > 0 {
		out.Take(auction.Row{A: end, B: most})
	}
}

func hotAuctions(n int64, out *auction.Digest) {
	counts := slidingCounts{window: map[int64]int64{}}
	pane := map[int64]int64{}
	end := windowEnd(auction.Generate(0).MS, twoSeconds)
	for i := range n {
		e := auction.Generate(i)
		if e.MS >= end {
			counts.slide(pane, end, out)
			pane = map[int64]int64{}
			end += twoSeconds
		}
		if e.IsBid() {
			pane[e.ID]++
		}
	}
	for range counts.panes {
		counts.slide(pane, end, out)
		pane = nil
		end += twoSeconds
	}
}

func highestBid(n int64, out *auction.Digest) {
	var end, highest int64
	closeWindow := func() {
		if highest > 0 {
			out.Take(auction.Row{A: end, B: highest})
		}
		highest = 0
	}
	for i := range n {
		e := auction.Generate(i)
		if e.MS >= end {
			closeWindow()
			end = windowEnd(e.MS, tenSeconds)
		}
		if e.IsBid() {
			highest = max(highest, e.Price)
		}
	}
	closeWindow()
}

// bidderSessions relies on the generator, in which nobody pauses for as long as the gap and bids again.
func bidderSessions(n int64, out *auction.Digest) {
	sessions := map[int64]*auction.Row{}
	for i := range n {
		e := auction.Generate(i)
		if !e.IsBid() {
			continue
		}
		session := sessions[e.Who]
		if session == nil {
			session = &auction.Row{A: e.Who, B: e.MS}
			sessions[e.Who] = session
		}
		session.C++
	}
	for _, session := range sessions {
		out.Take(*session)
	}
}

// auctionTotals relies on the generator, whose first 640 million events are within one day.
func auctionTotals(n int64, out *auction.Digest) {
	totals := map[int64]*auction.Row{}
	for i := range n {
		e := auction.Generate(i)
		if !e.IsBid() {
			continue
		}
		total := totals[e.ID]
		if total == nil {
			total = &auction.Row{A: e.ID}
			totals[e.ID] = total
		}
		total.B++
		total.C += e.Price
	}
	for _, total := range totals {
		out.Take(*total)
	}
}
