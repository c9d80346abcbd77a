package plan

import (
	"slices"
	"time"
)

// Theme is what the faults of a plan have in common. Some guarantees are only made in the absence of other faults,
// and some are only put to the test by several faults that come together.
type Theme string

// The themes.
const (
	Gentle    Theme = "gentle"
	Rollbacks Theme = "a rollback"
	Killer    Theme = "a killer"
	// Crashes are caused by no message.
	Crashes Theme = "crashes"
	// Trials are cut short by crashes, so that the partitions of one worker take turns with single messages.
	Trials Theme = "trials"
	// Retries are under way while partitions are handed over.
	Retries Theme = "retries"
	// Floods are bursts of hundreds of messages into fast bolts, which take the paths for large batches.
	Floods Theme = "floods"
	Mixed  Theme = "mixed"
)

// longOutage is how long a dependency stays down while a killer must be found.
const longOutage = 90 * time.Second

func drawTheme(d dice) Theme {
	switch share := d.IntN(100); {
	case share < 12:
		return Gentle
	case share < 37:
		return Rollbacks
	case share < 55:
		return Killer
	case share < 67:
		return Crashes
	case share < 70:
		return Trials
	case share < 77:
		return Retries
	case share < 79:
		return Floods
	}
	return Mixed
}

// leadsToProbation reports whether the workers are likely to die several times in a row.
func (t Theme) leadsToProbation() bool { return t == Killer || t == Crashes || t == Trials }

// drawFaults draws the schedule.
func (p *Plan) drawFaults(d dice) {
	gentle := []FaultKind{Stop, Stop, Join, SlowHandler}
	handlers := []FaultKind{SlowHandler, FailingHandler, PanicInHandler, HungHandler, DependencyDown}
	network := []FaultKind{Outage, LostRequests, LostReplies, SlowStore, LostFrames, LateFrames, RepeatedFrames}
	workers := []FaultKind{Crash, Crash, Crash, Freeze, Freeze, CutOff}
	all := slices.Concat(gentle, handlers, network, workers)
	switch p.Theme {
	case Gentle:
		p.drawSome(d, d.between(0, 5), gentle)
		return
	case Rollbacks:
		p.drawRollback(d)
		p.drawSome(d, d.between(0, 3), all)
	case Killer:
		p.drawPoison(d, Kills)
		// A bounded run gives up on tuples that are too few to open a breaker.
		if !p.Bounded && d.chance(0.6) {
			p.addHandlerFault(d, Fault{Kind: DependencyDown, Lasts: longOutage})
		}
		p.drawSome(d, d.between(0, 2), all)
	case Crashes:
		p.drawCrashes(d)
	case Trials:
		p.drawCrashesInTrials(d)
	case Retries:
		p.drawRetries(d)
	case Floods:
		p.drawSome(d, d.between(0, 3), all)
	case Mixed:
		p.drawSome(d, d.between(1, 7), all)
	}
	for range pick(d, 0, 0, 1, 3) {
		p.drawPoison(d, pick(d, Fails, FailsForGood))
	}
}

// drawCrashes draws crashes at any times, or so close together that they lead to an isolation.
func (p *Plan) drawCrashes(d dice) {
	if d.chance(0.25) {
		p.drawSome(d, d.between(2, 5), []FaultKind{Crash})
		return
	}
	at := d.upTo(min(faultsWithin, p.InputLasts) / 2)
	first := d.IntN(len(p.Workers))
	// After three crashes, three more could rightly make a dead letter of a message that is alone at each.
	for i := range pick(d, 3, 4, 5, 5) {
		at += d.upTo(time.Second)
		p.Faults = append(p.Faults, Fault{Kind: Crash, At: at, Target: (first + i) % len(p.Workers)})
	}
}

// drawCrashesInTrials kills each process before the slow sink is done with its first tuples. The
// third crash begins an isolation, and each of the next two narrows the trial that it meets.
func (p *Plan) drawCrashesInTrials(d dice) {
	var at time.Duration
	for crash := range 5 {
		at += SlowSink*2/3 + d.upTo(SlowSink/4)
		if crash == 4 && d.chance(0.8) {
			at += SlowSink // It meets the process's second trial, which is another partition's.
		}
		p.Faults = append(p.Faults, Fault{Kind: Crash, At: at})
	}
}

// drawRetries has the latest message of each partition fail again and again, while a worker joins or is restarted.
func (p *Plan) drawRetries(d dice) {
	at := time.Second + d.upTo(faultsWithin/2)
	spout := p.Nodes[0]
	// The last bolt but one is the state that the theme has added.
	state := []int{len(p.Nodes) - 2}
	for _, messages := range spout.Partitions {
		if next := slices.IndexFunc(messages, func(m Message) bool { return m.Due > at }); next > 0 {
			p.addPoison(d, spout, &messages[next-1], Fails, state)
		}
	}
	at += d.upTo(time.Second)
	if len(p.Workers) == 1 {
		p.addJoin(at)
		return
	}
	p.Faults = append(p.Faults, Fault{Kind: Stop, At: at, Target: d.IntN(len(p.Workers))})
}

// drawRollback draws a rollback, with a freeze, a join or a stop in the seconds round it.
func (p *Plan) drawRollback(d dice) {
	rollback := Fault{
		Kind:   Rollback,
		At:     d.upTo(faultsWithin + time.Second),
		Lasts:  d.upTo(2 * time.Second),
		Target: d.IntN(len(p.Workers)),
	}
	back := rollback.At + rollback.Lasts
	// With no message to write, a worker has to find the loss by itself.
	if d.chance(0.5) {
		p.pauseInput(rollback.At-d.upTo(500*time.Millisecond), back+2*time.Second)
	}
	justAfter := back + d.upTo(time.Second)
	nearby := pick(d, justAfter, justAfter, rollback.At+d.upTo(rollback.Lasts), max(rollback.At-d.upTo(time.Second), 0))
	switch d.IntN(8) {
	case 0:
		rollback.FrozenAfter = d.upTo(p.Settings.Lease / 2)
	case 1, 2:
		// The worker is evicted with writes that only it could make again. The loss must then be named.
		// In a bounded run the others may finish before it wakes, which is the same as its death.
		if !p.Bounded {
			rollback.FrozenAfter = p.Settings.Lease + 2*time.Second
		}
	case 3, 4, 5:
		p.addJoin(nearby)
	case 6:
		p.Faults = append(p.Faults, Fault{Kind: Stop, At: nearby, Lasts: d.upTo(5 * time.Second), Target: rollback.Target})
	case 7:
		p.aim(d, &rollback)
	}
	p.Faults = append(p.Faults, rollback)
}
