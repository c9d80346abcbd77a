package plan

import (
	"reflect"
	"testing"
)

func TestASeedFixesItsPlan(t *testing.T) {
	for seed := range uint64(50) {
		if !reflect.DeepEqual(Draw(seed), Draw(seed)) {
			t.Fatalf("seed %d gave two plans", seed)
		}
	}
}

func TestAFewHundredSeedsDrawEveryFormGroupingAndFault(t *testing.T) {
	drawn := map[any]bool{}
	for seed := range uint64(300) {
		p := Draw(seed)
		drawn[len(p.Workers)] = true
		drawn[p.Theme] = true
		for _, n := range p.Nodes {
			drawn[n.Form] = true
			for _, in := range n.Inputs {
				drawn[in.Grouping] = true
			}
		}
		for _, poison := range p.Poisons {
			drawn[poison.Kind] = true
		}
		for _, fault := range p.Faults {
			drawn[fault.Kind] = true
			drawn[fault.Aim.Moment] = true
		}
	}
	for _, want := range []any{
		1, 2, 3, 4, MaxWorkers,
		Gentle, Rollbacks, Killer, Crashes, Trials, Retries, Floods, Mixed,
		Slice, Seekable, Reader, Func, Inbox, Chan, Unreplayed,
		Map, Filter, Lookup, Split, Divert, Manual, Pair, Collect, Sink, Batch,
		Keyed, Delay, Gather, Sum, Sliding, Sessions, InnerJoin, LeftJoin,
		Shuffle, ByKey, ByPartialKey, Global, Custom, Direct, All,
		Fails, FailsForGood, Kills,
		Crash, Freeze, CutOff, Stop, Join,
		Outage, Rollback, LostRequests, LostReplies, SlowStore, LostFrames, LateFrames, RepeatedFrames,
		SlowHandler, FailingHandler, PanicInHandler, HungHandler, DependencyDown,
		AtOnce, AtClaim, AtWrite, AtViewChange,
	} {
		if !drawn[want] {
			t.Errorf("no seed drew the %T %v", want, want)
		}
	}
}

func TestNoMessageIsFurtherOutOfOrderThanTheLateness(t *testing.T) {
	for seed := range uint64(100) {
		for _, n := range Draw(seed).Nodes {
			for _, messages := range n.Partitions {
				newest := messages[0].At
				for _, m := range messages {
					if m.At <= newest-Lateness {
						t.Fatalf("seed %d: message %d is at %v, after one at %v", seed, m.Message, m.At, newest)
					}
					newest = max(newest, m.At)
				}
			}
		}
	}
}
