package replay

import (
	"context"
	_ "embed"
	"errors"
	"math/rand/v2"
	"os"
	"regexp"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/breaker"
	"github.com/holdfast/holdfast/internal/redisroute"
)

var (
	//go:embed forget.lua
	forgetScript string
	//go:embed claim.lua
	claimScript string
	//go:embed write.lua
	writeSource string
	// Every write carries this script, and Redis hashes it each time, so its comments and indentation are left out.
	writeScript = regexp.MustCompile(`(?m)^ +|--.*$`).ReplaceAllString(writeSource, "")
)

// The replies of write.lua.
const (
	replyApplied = iota
	replyFenced
	replyRolledBack
	replyStaged
	replyPiecesLost
	replyClaimed
	// replyDeclined is that of a [directWrite] which is left to the script.
	replyDeclined
)

const (
	// A write has writeTimeout to be answered, and more for its size. A resend
	// is harmless, and a short wait finds a server that is back the sooner.
	writeTimeout   = time.Second
	slowestPerByte = 200 * time.Nanosecond
	replicaTimeout = 500 * time.Millisecond
	// Redis spends about as long on each key or value as the network does on bytesPerString.
	bytesPerString = 100
)

var errPiecesLost = errors.New("redis: the first pieces of a large write were dropped before its last one arrived")

func (r *redisStore) Claim(ctx context.Context, p Partition, token string) (epoch uint64, err error) {
	fence, _ := partitionKeys(p)
	err = breaker.Persist(ctx, func() error {
		// The clock nearly always gives an epoch above that of a fence which was removed. If not, the index says so.
		for removedAt := uint64(0); ; {
			n, err := r.script(ctx, claimScript, []string{fence}, 0, token, removedAt)
			if err != nil {
				return err
			}
			epoch = uint64(n)
			removedAt, err = r.index.list(ctx, p, epoch)
			if err != nil || removedAt == 0 {
				return err
			}
		}
	})
	return epoch, err
}

// Write asks the index whenever a missing fence could mean that the partition was removed, and not that Redis lost it.
func (r *redisStore) Write(ctx context.Context, p Partition, w Write) error {
	for {
		if w.Restore {
			if removed, err := r.wasRemoved(ctx, p, w); removed || err != nil {
				return err
			}
		}
		reply, err := r.send(ctx, p, w)
		switch {
		case err != nil:
			return err
		case reply == replyApplied && w.Last:
			return r.remove(ctx, p, w)
		case reply == replyApplied:
			return nil
		case reply == replyFenced:
			return ErrFenced
		case reply == replyPiecesLost:
			return errPiecesLost
		case reply == replyRolledBack:
			if removed, err := r.wasRemoved(ctx, p, w); removed || err != nil {
				return err
			}
			return ErrRolledBack
		}
		// The restore has only made its claim again. Any removal from now on fences that, and the index has any before.
	}
}

// wasRemoved lists the partition, unless it was removed by the writer or a later owner. Then it has the write's outcome.
func (r *redisStore) wasRemoved(ctx context.Context, p Partition, w Write) (removed bool, outcome error) {
	removedAt, err := r.index.list(ctx, p, w.Epoch)
	if err != nil || removedAt == 0 {
		return false, err
	}
	if err := r.forgetClaim(ctx, p, w); err != nil || w.Last {
		return true, err
	}
	return true, ErrFenced
}

// remove deletes what is left of a partition after its owner's last write. The fence stays until the index stands in for it.
func (r *redisStore) remove(ctx context.Context, p Partition, w Write) error {
	if err := r.index.unlist(ctx, p, w.Epoch); err != nil {
		return err
	}
	return r.forgetClaim(ctx, p, w)
}

func (r *redisStore) forgetClaim(ctx context.Context, p Partition, w Write) error {
	fence, _ := partitionKeys(p)
	_, err := r.script(ctx, forgetScript, []string{fence}, 0, w.Token)
	return err
}

// send returns the reply to w, which is one request if it fits. Otherwise all requests but the last
// only stage their pieces in Redis, and the last applies them all, so the write is still atomic.
func (r *redisStore) send(ctx context.Context, p Partition, w Write) (reply int64, _ error) {
	fence, entries := partitionKeys(p)
	if isWorthSendingDirectly(w) {
		reply, err := r.write(ctx, fence, weightOf(w), directWrite{w, fence, entries}.send)
		if err != nil || reply != replyDeclined {
			return reply, err
		}
	}
	// An abandoned try can arrive late, and may have other content, so each has a name of its own.
	upload := rand.Uint64()
	cut := cutWrite(w)
	// Each request has the time for the whole write, since one that fails wastes all before it.
	bytes := weightOf(w)
	for staged := 0; ; {
		request := nextRequest(cut.bodies[staged:])
		isLast := staged+len(request) == len(cut.bodies)
		kinds := ""
		if isLast {
			kinds = string(cut.kinds)
		}
		args := []any{w.Epoch, w.Token, w.Seq, w.Restore, w.Clear, len(w.Deletes), upload, staged, isLast, kinds}
		for _, piece := range request {
			args = append(args, piece)
		}
		reply, err := r.script(ctx, writeScript, []string{fence, entries}, bytes, args...)
		if err != nil || reply != replyStaged {
			return reply, err
		}
		staged += len(request)
	}
}

// weightOf returns the bytes of a write, and as many more as take as long as Redis does for its keys and values.
func weightOf(w Write) int { return sizeOf(w) + bytesPerString*stringsIn(w) }

func stringsIn(w Write) int { return len(w.Deletes) + 2*len(w.Puts) }

func sizeOf(w Write) (bytes int) {
	for _, key := range w.Deletes {
		bytes += len(key)
	}
	for _, put := range w.Puts {
		bytes += len(put.Key) + len(put.Value)
	}
	return bytes
}

// script is [servers.write] for a script that returns a number.
func (s *servers) script(ctx context.Context, source string, keys []string, bytes int, args ...any) (int64, error) {
	eval := func(ctx context.Context, node redisroute.Node, _ *server, finish func(redis.Pipeliner)) (int64, error) {
		var reply *redis.Cmd
		err := node.Write(ctx, func(pipe redis.Pipeliner) {
			reply = node.Eval(ctx, pipe, source, keys, args...)
			finish(pipe)
		})
		if err != nil {
			return 0, err
		}
		return reply.Int64()
	}
	return s.write(ctx, keys[0], bytes, eval)
}

// A request sends commands to a node, and returns their reply. It calls finish on the pipeline that writes, if any does.
type request func(ctx context.Context, node redisroute.Node, server *server, finish func(redis.Pipeliner)) (int64, error)

// write makes a request that writes about that many bytes to the slot of a key, and returns once that is safe.
func (s *servers) write(ctx context.Context, key string, bytes int, send request) (int64, error) {
	return call(ctx, s, key, writing, func(node redisroute.Node, server *server) (int64, error) {
		replicated, err := server.checkIfStale(ctx, node, s.acceptDataLoss)
		if err != nil {
			return 0, err
		}
		transfer := server.transfer.allow(time.Duration(bytes) * slowestPerByte)
		replication := server.replication.allow(replicaTimeout)
		timeout := writeTimeout + transfer.time
		if replicated {
			timeout += replication.time - replicaTimeout
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()

		var replicas *redis.Cmd
		began := time.Now()
		reply, err := send(ctx, node.Allow(timeout), server, func(pipe redis.Pipeliner) {
			if replicated {
				replicas = pipe.Do(ctx, "wait", 1, (transfer.time + replication.time).Milliseconds())
			}
		})
		took := time.Since(began)
		if err != nil {
			if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
				transfer.wasTooShort()
			}
			return 0, err
		}
		if reply == replyDeclined {
			return reply, nil // that says nothing of the time that a write needs
		}
		if replicated && replicas.Val() == int64(0) { // a WAIT that times out is no error
			return 0, unconfirmed(ctx, node, replication)
		}
		transfer.took(took)
		replication.took(2 * took)
		return reply, nil
	})
}

// unconfirmed returns why no replica has confirmed a write in time, and gives one that only lags more time in future.
func unconfirmed(ctx context.Context, node redisroute.Node, replication allowance) error {
	info := node.Client.InfoMap(ctx, "replication")
	if err := info.Err(); err != nil {
		return errors.Join(errUnconfirmed, err)
	}
	behindBytes, online := replicaLag(info.Val())
	if !online {
		return errNoReplica
	}
	replication.wasTooShort()
	return lagError(behindBytes, replication.time)
}
