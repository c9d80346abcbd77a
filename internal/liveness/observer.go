package liveness

import (
	"maps"
	"time"

	"github.com/holdfast/holdfast/replay"
)

const (
	// BeatEvery is the usual time between two heartbeats.
	BeatEvery = 100 * time.Millisecond
	// A member whose last heartbeat is silentAfter old is silent.
	silentAfter = 250 * time.Millisecond
	// After an outage, the others have resubscribeGrace to come back.
	resubscribeGrace = 500 * time.Millisecond
	// answerGrace is how long a worker that is about to join waits for a silent member that is still subscribed.
	answerGrace = 1500 * time.Millisecond
)

// Session stands for one subscription of a worker. Its server has not restarted while it is the same.
type Session = uint64

// Ages has the time since each member's last heartbeat, by the server's clock.
type Ages = map[replay.WorkerID]time.Duration

// Observer is one worker's record of its own contact with the server, by which it judges the
// silence of others. A worker that has not been hearing from the server cannot blame them for it.
type Observer struct {
	lease time.Duration

	// lastBeat, session and down are as of this worker's last heartbeat.
	lastBeat time.Time
	session  Session
	down     bool
	// steadySince is when it last had no word from the server, for any reason.
	steadySince time.Time
	// outageEnded is when the server was last out of reach.
	outageEnded time.Time
	// serverChanged has when it first saw that a silent member's server had changed.
	serverChanged map[replay.WorkerID]time.Time
}

// NewObserver returns the observer of a worker that has just been in touch with the server.
func NewObserver(lease time.Duration, session Session, now time.Time) *Observer {
	return &Observer{lease: lease, lastBeat: now, session: session, serverChanged: map[replay.WorkerID]time.Time{}}
}

// Pause returns how long to wait for the next heartbeat. A lone member beats seldom, since whoever joins tells it so.
func (o *Observer) Pause(members int) time.Duration {
	if members == 1 && !o.down {
		return min(max(o.lease/5, BeatEvery), time.Second)
	}
	return BeatEvery
}

// Beat is the outcome of one of the observer's own heartbeats.
type Beat struct {
	// Pause is what came before it, and Ended is when it was answered or failed.
	Pause time.Duration
	Ended time.Time
	// Session is the one that the worker had at the end.
	Session Session
	Failed  bool
}

// Note takes a heartbeat. It reports whether that is the first good one after an outage, in which writes may have been lost.
func (o *Observer) Note(b Beat) (reconnected bool) {
	wasDown := o.down
	o.down = b.Failed || b.Session != o.session
	inOutage := o.down || wasDown
	wasFrozen := b.Ended.Sub(o.lastBeat) > b.Pause+resubscribeGrace
	if inOutage {
		o.outageEnded = b.Ended
	}
	if inOutage || wasFrozen {
		o.steadySince = b.Ended
	}
	o.session = b.Session
	o.lastBeat = b.Ended
	return wasDown && !o.down
}

// Suspects returns the members that are to be judged after the last heartbeat: those that
// are silent, or none while this worker's own contact with the server is too recent.
func (o *Observer) Suspects(ages Ages) (silent []replay.WorkerID) {
	if o.lastBeat.Sub(o.steadySince) < resubscribeGrace {
		return nil
	}
	maps.DeleteFunc(o.serverChanged, func(id replay.WorkerID, _ time.Time) bool { return ages[id] < silentAfter })
	for id, age := range ages {
		if age >= silentAfter {
			silent = append(silent, id)
		}
	}
	return silent
}

// Judge says what the silence of a member means.
func (o *Observer) Judge(id replay.WorkerID, presence replay.Presence, silence time.Duration, now time.Time) Verdict {
	e := evidence{
		Presence:     presence,
		silence:      silence,
		reachable:    now.Sub(o.steadySince),
		missedOutage: now.Sub(o.outageEnded) < silence,
	}
	if !presence.ServerChanged {
		delete(o.serverChanged, id)
		return judge(e, o.lease)
	}
	if _, seen := o.serverChanged[id]; !seen {
		o.serverChanged[id] = now
	}
	e.reachable = min(e.reachable, now.Sub(o.serverChanged[id]))
	return judge(e, o.lease)
}

// Finding is what a worker that is about to join does about one member.
type Finding struct {
	// Nudge says to send it a note, which makes it beat if it is alive.
	Nudge   bool
	Verdict Verdict
	// Wait says not to join yet, and to look at it again.
	Wait bool
}

// BeforeJoining looks at a member for a worker that has waited some time to join. Members that are gone must be
// evicted first, so that the worker founds the group if they all are. And the others must be
// heard from, since only they can put back a view that the server has lost.
func (o *Observer) BeforeJoining(id replay.WorkerID, presence replay.Presence, age, waited time.Duration, now time.Time) Finding {
	listens := presence.Subscribed && !presence.ServerChanged
	switch {
	case age < silentAfter:
		// One that has only just been killed has yet to be silent for long enough.
		return Finding{Wait: !listens && waited <= resubscribeGrace}
	case listens && waited < min(answerGrace, o.lease):
		return Finding{Nudge: true, Wait: true}
	}
	verdict := o.Judge(id, presence, age, now)
	return Finding{Nudge: presence.Subscribed, Verdict: verdict, Wait: verdict == Undecided && presence.ServerChanged}
}

// MayFound reports whether a worker that has found no members may found a group. A server that has restarted may have
// lost the very founding of another, whose members have their whole lease to put its view back.
func MayFound(reading replay.Reading, lease time.Duration) bool {
	return reading.Restarted.IsZero() || reading.Now.Sub(reading.Restarted) >= lease
}

// JoinPause returns how long a worker that has waited some time to join pauses before it looks again.
// The pause is short at first, when a member that has just been killed is about to fall silent.
func JoinPause(waited time.Duration) time.Duration {
	if waited < resubscribeGrace {
		return BeatEvery / 4
	}
	return BeatEvery
}
