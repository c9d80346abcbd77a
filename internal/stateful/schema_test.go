package stateful

import (
	"maps"
	"math"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/core"
)

// The texts that these tests expect are in the manifests of stores, and must never change.

func TestTheSchemaIsAsItIsStored(t *testing.T) {
	keys, err := NewKeys(new(int64))
	if err != nil {
		t.Fatal(err)
	}
	got := keys.Schema(Count, map[string]string{"value.n": "integer"})
	want := map[string]string{"kind of bolt": "Count", "layout of the key": "0x00", "key": "varint", "state.n": "integer"}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWindowsAreDescribedAsTheyAreStored(t *testing.T) {
	sliding := core.Windows{Size: time.Minute, Slide: 2 * time.Second}
	for want, got := range map[string]string{
		"none":     DescribeWindows(nil, core.ProcessingClock),
		"3 values": DescribeWindows(&core.Windows{Count: 3}, core.ProcessingClock),
		"sessions with a gap of 1s in event time": DescribeWindows(&core.Windows{Gap: time.Second}, core.EventClock),
		"1m0s every 2s in processing time":        DescribeWindows(&sliding, core.ProcessingClock),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheTwoZerosOfAFloatHaveOneName(t *testing.T) {
	keys, err := NewKeys(new(float64))
	if err != nil {
		t.Fatal(err)
	}
	names := map[string]uint64{}
	for _, zero := range []float64{0, math.Copysign(0, -1)} {
		KeyOf(func(v float64) float64 { return v }).One(&zero, keys.Current)
		var place core.Place
		keys.Locate(&place)
		name := keys.Name(&place)
		names[string([]byte(name))] = place.Hash
	}
	if len(names) != 1 {
		t.Errorf("the names are %v", names)
	}
}
