package ops

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/replay"
)

func defaultStore(topology string) string { return filepath.Join(".holdfast", topology+".db") }

// openStore opens the store at an address, or else the topology's own file.
func openStore(ctx context.Context, topology, address string) (replay.Store, error) {
	redis.SetLogger(redisLog{})
	if address != "" {
		return replay.Open(ctx, address)
	}
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		return nil, errors.New("a pod's own files vanish with it, and the pending messages would too: " +
			"set --store to a Redis URL, or to a path on a persistent volume")
	}
	return replay.File(defaultStore(topology))
}

// redisLog takes what go-redis would print. The engine reports the same outages, and less often.
type redisLog struct{}

func (redisLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}
