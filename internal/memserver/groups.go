package memserver

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/holdfast/holdfast/replay"
)

type groups struct{ client *Client }

func (g groups) Registry(topology, run string) replay.Registry {
	return registry{g.client, groupName{topology, run}}
}

func (g groups) Wire(topology, run string) replay.Wire {
	return wire{g.client, groupName{topology, run}}
}

type registry struct {
	client *Client
	name   groupName
}

func (r registry) Exchange(ctx context.Context, beat replay.Heartbeat) (replay.Reading, error) {
	if p := beat.Proposal; p != nil {
		beat.Proposal = &replay.Proposal{Token: p.Token, View: bytes.Clone(p.View), Members: slices.Clone(p.Members)}
	}
	var reading replay.Reading
	err := r.client.call(ctx, Call{Op: Exchange, ChangesView: beat.Proposal != nil}, func() {
		history := &r.client.server.history
		group := history.live.group(r.name)
		now := time.Now()
		if group.token != beat.Known {
			reading.View = bytes.Clone(group.view)
		}
		group.beat(beat, now)
		history.record(now, func(d *data) { d.group(r.name).beat(beat, now) })
		reading.Now = now
		reading.Token = group.token
		reading.Ages = group.ages(now)
		reading.Restarted = r.client.server.restarted
	})
	if err != nil {
		return replay.Reading{}, err
	}
	return reading, nil
}
