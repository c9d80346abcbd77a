package auction

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/spout"
)

// The kinds of event.
const (
	person = iota
	auction
	bid
)

const (
	// firstMilli is the time of event 0.
	firstMilli     = 1_700_000_000_000
	eventsPerMilli = 100
	// A round of events is one person, three auctions and 46 bids.
	eventsPerRound   = 50
	auctionsPerRound = 3
)

var places = []string{"Oregon", "Idaho", "California", "Arizona", "Wyoming", "Washington"}

// Event is a new person, a new auction or a bid.
type Event struct {
	Kind     int32
	Category int32
	// ID is a person's own, an auction's own, or that of the auction that is bid on.
	ID int64
	// Who is the seller or the bidder.
	Who   int64
	Price int64
	// MS is when the event happened, in Unix milliseconds.
	MS    int64
	Place string
}

// IsPerson reports whether the event is a new person.
func (e *Event) IsPerson() bool { return e.Kind == person }

// IsAuction reports whether the event is a new auction.
func (e *Event) IsAuction() bool { return e.Kind == auction }

// IsBid reports whether the event is a bid.
func (e *Event) IsBid() bool { return e.Kind == bid }

// mix is the SplitMix64 hash.
func mix(x uint64) uint64 {
	x += 0x9E3779B97F4A7C15
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

// Generate returns event n.
func Generate(n int64) (e Event) {
	read(n, &e)
	return e
}

// read fills in event n, as a decoder would. Three in four events are
// by one hot person, and half of the bids are on one hot auction.
func read(n int64, e *Event) {
	random := mix(uint64(n))
	forWho := int64(random & 0xFFFF)
	forAuction := int64(random >> 16 & 0xFFFF)
	forRest := int64(random >> 32)
	round := n / eventsPerRound
	who := round / 100 * 100
	if other := max(0, round-forWho/4%1000); forWho%4 == 0 {
		who = other
	}
	newestAuction := (round+1)*auctionsPerRound - 1
	id := newestAuction / 100 * 100
	if other := max(0, newestAuction-forAuction/2%100); forAuction%2 == 0 {
		id = other
	}
	kind := int32(bid)
	switch slot := n % eventsPerRound; {
	case slot == 0:
		kind = person
		id = round
	case slot <= auctionsPerRound:
		kind = auction
		id = round*auctionsPerRound + slot - 1
	}
	e.Kind = kind
	e.Category = int32(10 + forRest%5)
	e.ID = id
	e.Who = who
	e.Price = 100 + forRest%1_000_000
	e.MS = firstMilli + n/eventsPerMilli
	e.Place = places[forRest%6]
}

// Events returns a bounded source of the first n events, which are dealt in turn to some partitions.
func Events(n int64, partitions int) spout.Source[Event] {
	begin := make(chan struct{})
	close(begin)
	return EventsAfter(begin, n, partitions)
}

// EventsAfter is [Events] that waits until begin is closed.
func EventsAfter(begin <-chan struct{}, n int64, partitions int) spout.Source[Event] {
	names := make([]string, partitions)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	read := func(ctx context.Context, cursor *spout.Cursor[Event]) error {
		first, err := strconv.ParseInt(cursor.Partition(), 10, 64)
		if err != nil {
			return err
		}
		select {
		case <-begin:
		case <-ctx.Done():
			return ctx.Err()
		}
		position := cursor.Position()
		for i := first + int64(position)*int64(partitions); i < n; i += int64(partitions) {
			position++
			var event Event
			read(i, &event)
			if err := cursor.Emit(ctx, event, position); err != nil {
				return err
			}
		}
		return nil
	}
	return spout.Seekable(read).Partitions(names...).Bounded(fmt.Sprint(n, " events")).EventTime(happened, 0)
}

func happened(e Event) (time.Time, error) { return time.UnixMilli(e.MS), nil }

// Row is one result of a query.
type Row struct{ A, B, C int64 }

// Digest stands for a set of rows, in whatever order they came.
type Digest struct {
	Rows     int64
	Checksum uint64
}

// Take takes in a row.
func (d *Digest) Take(r Row) {
	d.Rows++
	d.Checksum += mix(uint64(r.A) ^ mix(uint64(r.B)^mix(uint64(r.C))))
}

// Add is Take as a handler for a sink with one task.
func (d *Digest) Add(_ context.Context, r Row) error {
	d.Take(r)
	return nil
}

// Merge takes in the rows of another digest.
func (d *Digest) Merge(other Digest) {
	d.Rows += other.Rows
	d.Checksum += other.Checksum
}
