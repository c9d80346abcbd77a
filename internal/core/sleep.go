package core

import (
	"context"
	"time"
)

// Sleep waits for a time, and reports whether that came before the end of ctx.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
