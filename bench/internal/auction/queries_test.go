package auction

import (
	"slices"
	"testing"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

func ofKind(all []Event, kind int32) []Event {
	return slices.DeleteFunc(slices.Clone(all), func(e Event) bool { return e.Kind != kind })
}

func groups(all []Event, key func(Event) int64) map[int64][]Event {
	byKey := map[int64][]Event{}
	for _, e := range all {
		byKey[key(e)] = append(byKey[key(e)], e)
	}
	return byKey
}

func tenSeconds(e Event) int64 { return e.MS / 10_000 }

// sellers calls each for every auction, with the person who opened it.
func sellers(all []Event, each func(p, a Event)) {
	people := groups(ofKind(all, person), id)
	for _, a := range ofKind(all, auction) {
		for _, p := range people[a.Who] {
			each(p, a)
		}
	}
}

// naive has each query as a loop over all events.
var naive = map[string]func(all []Event, row func(a, b, c int64)){
	"q2": func(all []Event, row func(a, b, c int64)) {
		for _, e := range ofKind(all, bid) {
			if e.ID%123 == 0 {
				row(e.ID, e.Price, 0)
			}
		}
	},
	"q3": func(all []Event, row func(a, b, c int64)) {
		sellers(all, func(p, a Event) {
			if a.Category == 10 && slices.Contains([]string{"Oregon", "Idaho", "California"}, p.Place) {
				row(p.ID, a.ID, 0)
			}
		})
	},
	"q5": func(all []Event, row func(a, b, c int64)) {
		for end := int64(firstMilli); end <= all[len(all)-1].MS+10_000; end += 2000 {
			outside := func(e Event) bool { return e.MS < end-10_000 || e.MS >= end }
			most := 0
			for _, bids := range groups(slices.DeleteFunc(ofKind(all, bid), outside), id) {
				most = max(most, len(bids))
			}
			if most > 0 {
				row(end, int64(most), 0)
			}
		}
	},
	"q7": func(all []Event, row func(a, b, c int64)) {
		for window, bids := range groups(ofKind(all, bid), tenSeconds) {
			var highest int64
			for _, e := range bids {
				highest = max(highest, e.Price)
			}
			row((window+1)*10_000, highest, 0)
		}
	},
	"q8": func(all []Event, row func(a, b, c int64)) {
		sellers(all, func(p, a Event) {
			if tenSeconds(p) == tenSeconds(a) {
				row(p.ID, a.ID, 0)
			}
		})
	},
	"q11": func(all []Event, row func(a, b, c int64)) {
		for bidder, bids := range groups(ofKind(all, bid), who) {
			first := 0
			for i, e := range bids {
				if i == len(bids)-1 || bids[i+1].MS >= e.MS+10_000 {
					row(bidder, bids[first].MS, int64(i-first+1))
					first = i + 1
				}
			}
		}
	},
	"q17": func(all []Event, row func(a, b, c int64)) {
		for auctionID, bids := range groups(ofKind(all, bid), id) {
			var sum int64
			for _, e := range bids {
				sum += e.Price
			}
			row(auctionID, int64(len(bids)), sum)
		}
	},
}

func TestQueriesAgreeWithNaiveLoops(t *testing.T) {
	// Time runs 500 times as fast as in the benchmark, so that a small input has many windows and sessions.
	const n = 10_000
	all := make([]Event, n)
	for i := range all {
		all[i] = Generate(int64(i))
		all[i].MS = firstMilli + int64(i)*5
	}
	for name, query := range Queries {
		t.Run(name, func(t *testing.T) {
			var want Digest
			naive[name](all, func(a, b, c int64) { _ = want.Add(t.Context(), Row{a, b, c}) })
			source := spout.Slice(all).EventTime(happened, 0)
			if got := answer(t, query, source); got != want || want.Rows == 0 {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestPartitionsShareOutTheSameEvents(t *testing.T) {
	// These are the figures of the reference loop by which the peers were checked.
	want := Digest{Rows: 591, Checksum: 0xe4b5c80fa38daf93}
	for _, partitions := range []int{1, 3} {
		if got := answer(t, Queries["q17"], Events(10_000, partitions)); got != want {
			t.Errorf("%d partitions: got %+v, want %+v", partitions, got, want)
		}
	}
}

func answer(t *testing.T, query Query, source spout.Source[Event]) Digest {
	t.Helper()
	var digest Digest
	topology := holdfast.New("test")
	results := query.Wire(holdfast.Spout(topology, "events", source), holdfast.Tasks(2))
	holdfast.Bolt(results, "sink", bolt.Sink(digest.Add))
	if err := topology.Run(t.Context(), replay.Memory()); err != nil {
		t.Fatal(err)
	}
	return digest
}
