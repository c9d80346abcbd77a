package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/redisroute"
)

// minDirectBytes is the size from which a write is worth a second round trip. Lua
// copies and hashes each byte that it is given, which triples what that costs Redis.
const minDirectBytes = 64 << 10

// directWrite sends a write as plain commands, in a transaction that Redis drops if the fence has changed
// since it was read. It covers only an owner's next write to a healthy server, and leaves all else to write.lua.
type directWrite struct {
	Write
	fenceKey, entriesKey string
}

// isWorthSendingDirectly reports whether a write is large, and still fits one request.
func isWorthSendingDirectly(w Write) bool {
	size := sizeOf(w)
	if w.Restore || w.Clear || size < minDirectBytes || len(w.Puts) == 0 {
		return false
	}
	isTooLong := func(put Entry) bool { return len(put.Value) > maxPieceBytes }
	return size <= maxRequestBytes && stringsIn(w) <= maxArguments && !slices.ContainsFunc(w.Puts, isTooLong)
}

// send is a [request]. Its reply is replyApplied or replyDeclined.
func (w directWrite) send(ctx context.Context, node redisroute.Node, server *server, finish func(redis.Pipeliner)) (int64, error) {
	if server.lacksTransactions.Load() {
		return replyDeclined, nil
	}
	conn := node.Client.Conn()
	defer conn.Close()
	isNext, err := w.watch(ctx, conn)
	if isNext {
		err = w.commit(ctx, conn, finish)
		if err == nil {
			return replyApplied, nil
		}
	}
	// The connection goes back to the pool. If this fails, it is closed.
	_ = conn.Do(context.WithoutCancel(ctx), "unwatch")
	_, isReply := errors.AsType[redis.Error](err)
	switch {
	case err != nil && !isReply:
		return 0, err
	case err != nil && breaker.Denied(err):
		server.lacksTransactions.Store(true)
	}
	return replyDeclined, nil
}

// watch reports whether the fence admits the write, and has the connection's next transaction depend on that.
func (w directWrite) watch(ctx context.Context, conn *redis.Conn) (isNext bool, _ error) {
	pipe := conn.Pipeline()
	// A server that refused MULTI would apply the commands after it one by one, so an empty transaction is tried first.
	pipe.Do(ctx, "multi")
	pipe.Do(ctx, "exec")
	pipe.Do(ctx, "watch", w.fenceKey)
	fields := pipe.HMGet(ctx, w.fenceKey, "epoch", "token", "seq")
	count := pipe.HLen(ctx, w.fenceKey)
	if _, err := pipe.Exec(ctx); err != nil {
		return false, err
	}
	before := []any{fmt.Sprint(w.Epoch), w.Token, fmt.Sprint(w.Seq - 1)}
	// Any further fields are staged pieces, for the script to drop.
	return slices.Equal(fields.Val(), before) && count.Val() == int64(len(before)), nil
}

// commit fails with a [redis.Error] if Redis has dropped the transaction.
func (w directWrite) commit(ctx context.Context, conn *redis.Conn, finish func(redis.Pipeliner)) error {
	pipe := conn.Pipeline()
	pipe.Do(ctx, "multi")
	if len(w.Deletes) > 0 {
		deletes := append(make([]any, 0, 2+len(w.Deletes)), "hdel", w.entriesKey)
		for _, key := range w.Deletes {
			deletes = append(deletes, key)
		}
		pipe.Do(ctx, deletes...)
	}
	puts := append(make([]any, 0, 2+2*len(w.Puts)), "hset", w.entriesKey)
	for _, put := range w.Puts {
		puts = append(puts, put.Key, put.Value)
	}
	pipe.Do(ctx, puts...)
	pipe.Do(ctx, "hset", w.fenceKey, "seq", w.Seq)
	exec := sentOnce{redis.NewCmd(ctx, "exec")}
	_ = pipe.Process(ctx, exec) // queuing cannot fail
	finish(pipe)
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	replies, _ := exec.Val().([]any)
	for _, reply := range replies {
		if failure, failed := reply.(error); failed {
			return fmt.Errorf("%w: %s", ErrDamaged, failure.Error()) // the key holds something else than a hash
		}
	}
	return nil
}

// sentOnce keeps go-redis from sending a pipeline again. An EXEC that fails ends the watch, so a second try would not be fenced.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }
