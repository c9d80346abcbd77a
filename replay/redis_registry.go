package replay

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/redisroute"
)

var (
	//go:embed exchange.lua
	exchangeSource string
	exchangeScript = redisroute.NewScript(exchangeSource)
)

type redisRegistry struct {
	client  redis.UniversalClient
	group   redisGroup
	breaker *breaker.Breaker
	restart restartClock
}

func (r *redisRegistry) Exchange(ctx context.Context, beat Heartbeat) (Reading, error) {
	keys := []string{r.group.viewKey(), r.group.beatsKey()}
	args := exchangeArguments(beat)
	var reading Reading
	err := r.breaker.Do(func() error {
		return redisroute.Call(ctx, r.client, keys[0], func(node redisroute.Node) error {
			reply, err := exchangeScript.Run(ctx, node, keys, args...)
			if err != nil {
				return err
			}
			reading = parseReading(reply)
			if len(reading.Ages) == 0 && beat.From != 0 && beat.Proposal == nil {
				reading.Restarted, err = r.restart.ask(ctx, node, reading.Now)
			}
			return err
		})
	})
	if err != nil {
		return Reading{}, groupError(err)
	}
	return reading, nil
}

func exchangeArguments(beat Heartbeat) []any {
	args := []any{"", beat.Known}
	if beat.From != 0 {
		args[0] = uint64(beat.From)
	}
	if beat.Proposal == nil {
		return args
	}
	var members strings.Builder
	for _, id := range beat.Proposal.Members {
		fmt.Fprintln(&members, uint64(id))
	}
	args = append(args, beat.Proposal.Token, members.String(), beat.Proposal.Disposable)
	for part := range slices.Chunk(beat.Proposal.View, redisroute.MaxArgumentBytes) {
		args = append(args, part)
	}
	return args
}

func parseReading(reply []any) Reading {
	reading := Reading{
		Now:   time.UnixMilli(reply[0].(int64)),
		Token: reply[1].(string),
		View:  []byte(reply[2].(string)),
		Ages:  map[WorkerID]time.Duration{},
	}
	for pair := range slices.Chunk(reply[3].([]any), 2) {
		// The script has written both numbers.
		id, _ := strconv.ParseUint(pair[0].(string), 10, 64)
		lastBeatMillis, _ := strconv.ParseFloat(pair[1].(string), 64)
		reading.Ages[WorkerID(id)] = max(reading.Now.Sub(time.UnixMilli(int64(lastBeatMillis))), 0)
	}
	return reading
}
