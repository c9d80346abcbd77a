package breaker

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/holdfast/holdfast/internal/core"
)

const (
	callPatience = 15 * time.Second
	callPause    = 50 * time.Millisecond
)

// Persist repeats a call to Redis through a short outage.
func Persist(ctx context.Context, do func() error) error {
	for deadline := time.Now().Add(callPatience); ; {
		err := do()
		if err == nil || Denied(err) || errors.Is(err, redis.ErrClosed) || time.Now().After(deadline) || !core.Sleep(ctx, callPause) {
			return err
		}
	}
}

// Denied reports whether the user lacks a right. Inside a script that is a plain ERR.
func Denied(err error) bool {
	return redis.IsAuthError(err) || redis.IsPermissionError(err) ||
		strings.Contains(err.Error(), "The user executing the script") || strings.Contains(err.Error(), "ACL failure")
}
