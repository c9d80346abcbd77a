package faults

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The places that are not bolts.
const (
	everyBolt  = "*"
	storePlace = "@store"
	ackerPlace = "@acker"
	linkPlace  = "@link"
)

// mix is the faults of one place.
type mix struct {
	err, panics, hang, flaky, poison, forget, drop, dropAcks, duplicate float64

	slow, wipe time.Duration
}

// spec is a parsed list of faults. It does not change.
type spec struct {
	text   string
	seed   *uint64
	places map[string]*mix
}

func parse(text string) (*spec, error) {
	s := &spec{text: strings.TrimSpace(text), places: map[string]*mix{}}
	var items [][3]string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		if number, ok := strings.CutPrefix(item, "seed="); ok {
			seed, err := strconv.ParseUint(number, 10, 64)
			if s.seed = &seed; err != nil {
				return nil, fmt.Errorf("fault %q: the seed must be a whole number", item)
			}
			continue
		}
		place, rest, hasPlace := strings.Cut(item, ":")
		kind, amount, hasAmount := strings.Cut(rest, "=")
		if place = strings.TrimSpace(place); !hasPlace || !hasAmount || place == "" {
			return nil, fmt.Errorf("fault %q is not of the form PLACE:KIND=AMOUNT", item)
		}
		s.places[place] = new(mix)
		items = append(items, [3]string{place, strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(amount)})
	}
	for _, item := range items {
		for place, m := range s.places {
			// A bolt that is named has the faults of every bolt too.
			if place != item[0] && (item[0] != everyBolt || strings.HasPrefix(place, "@")) {
				continue
			}
			if err := m.set(place, item[1], item[2]); err != nil {
				return nil, fmt.Errorf("fault %s:%s: %w", item[0], item[1], err)
			}
		}
	}
	return s, nil
}

func (m *mix) set(place, kind, amount string) (err error) {
	shares := map[string]*float64{
		"error": &m.err, "panic": &m.panics, "hang": &m.hang, "flaky": &m.flaky,
		"poison": &m.poison, "forget": &m.forget, "drop": &m.drop, "drop-acks": &m.dropAcks,
	}
	durations, kinds := map[string]*time.Duration{"slow": &m.slow}, "error, panic, hang, slow, flaky, poison, forget, drop and drop-acks"
	switch place {
	case storePlace:
		shares, kinds = map[string]*float64{"error": &m.err, "drop-acks": &m.dropAcks}, "error, drop-acks and slow"
	case linkPlace:
		shares, durations, kinds = map[string]*float64{"drop": &m.drop, "duplicate": &m.duplicate}, nil, "drop and duplicate"
	case ackerPlace:
		shares, durations, kinds = nil, map[string]*time.Duration{"wipe": &m.wipe}, "wipe"
	}
	switch share, duration := shares[kind], durations[kind]; {
	case share != nil:
		if *share, err = strconv.ParseFloat(amount, 64); err != nil || !(*share >= 0 && *share <= 1) {
			return fmt.Errorf("%q is not a share from 0 to 1", amount)
		}
	case duration != nil:
		if *duration, err = time.ParseDuration(amount); err != nil || *duration < 0 {
			return fmt.Errorf("%q is not a duration, such as 20ms", amount)
		}
	default:
		return fmt.Errorf("the kinds here are %s", kinds)
	}
	return nil
}

// at returns the faults of a bolt, or nil if it has none.
func (s *spec) at(bolt string) *mix {
	if m := s.places[bolt]; m != nil {
		return m
	}
	return s.places[everyBolt]
}
