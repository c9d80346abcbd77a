package ops

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/status"
)

// serveAdmin serves a handler at the address that --admin gave, until stop is called.
func serveAdmin(address string, hasToken bool, handler http.Handler) (stop func() error, err error) {
	if strings.EqualFold(address, "off") {
		return func() error { return nil }, nil
	}
	host, port, err := net.SplitHostPort(cmp.Or(address, status.DefaultAdmin))
	if err != nil {
		return nil, fmt.Errorf("--admin must be HOST:PORT or off: %w", err)
	}
	if host = cmp.Or(host, "127.0.0.1"); !isLoopback(host) && !hasToken {
		return nil, errors.New("--admin is not on loopback, so it needs --admin-token, or HOLDFAST_ADMIN_TOKEN")
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, port))
	if err != nil && address == "" {
		listener, err = net.Listen("tcp", net.JoinHostPort(host, "0"))
	}
	if err != nil {
		return nil, fmt.Errorf("--admin: %w", err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("the dashboard has stopped", "error", err)
		}
	}()
	slog.Info("the dashboard is at http://" + listener.Addr().String() + "/")
	return server.Close, nil
}
