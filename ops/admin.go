package ops

import (
	"crypto/subtle"
	"embed"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/engine"
)

//go:embed dashboard
var dashboard embed.FS

// AdminConfig describes an [Admin].
type AdminConfig struct {
	// Token, if set, must come as a bearer token with each request for data.
	// Without one, only requests from this machine to a loopback name are served. Set one
	// behind a proxy, since that may make every request look so.
	Token string
	// Metrics, if set, is served at /metrics.
	Metrics http.Handler
	// Jaeger, if set, is the address of Jaeger's pages, and Service the name that it knows the spans by.
	Jaeger, Service string
}

// Admin serves the dashboard, the admin API, /metrics, /healthz and /readyz for
// one topology. Pages of other sites can neither read nor drive it. To mount it below a path:
//
//	mux.Handle("/admin/", http.StripPrefix("/admin", admin))
type Admin struct {
	config  AdminConfig
	run     atomic.Pointer[engine.Run]
	handler http.Handler
}

// NewAdmin returns an admin handler, which has nothing to show before its [Admin.Option] is used.
func NewAdmin(config AdminConfig) *Admin {
	a, mux := &Admin{config: config}, http.NewServeMux()
	pages, _ := fs.Sub(dashboard, "dashboard") // the folder is embedded
	mux.Handle("GET /", http.FileServerFS(pages))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "alive", http.StatusOK) })
	mux.HandleFunc("GET /readyz", a.ready)
	if config.Metrics != nil {
		mux.Handle("GET /metrics", a.guarded(config.Metrics))
	}
	for pattern, serve := range a.endpoints() {
		mux.Handle(pattern, a.guarded(a.answering(serve)))
	}
	a.handler = http.NewCrossOriginProtection().Handler(mux)
	return a
}

// Option makes a run the one that is shown.
func (a *Admin) Option() holdfast.RunOption {
	return func(c *engine.Config) { c.Watchers = append(c.Watchers, a.run.Store) }
}

func (a *Admin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-store")
	a.handler.ServeHTTP(w, r)
}

// ready says whether the worker should be sent messages.
func (a *Admin) ready(w http.ResponseWriter, _ *http.Request) {
	run := a.run.Load()
	if run == nil {
		http.Error(w, "starting", http.StatusServiceUnavailable)
		return
	}
	switch s := run.Status(); {
	case s.State == "stopping", s.State == "evicted":
		http.Error(w, s.State, http.StatusServiceUnavailable)
	case s.Store.Down:
		http.Error(w, "the store is not taking writes", http.StatusServiceUnavailable)
	default:
		http.Error(w, "ready", http.StatusOK)
	}
}

// guarded admits the token's holder. With no token it checks the Host header too,
// since another site can make its own name resolve to this machine.
func (a *Admin) guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		switch {
		case a.config.Token == "" && (!isLoopback(r.Host) || !isLoopback(r.RemoteAddr) || proxied(r)):
			writeError(w, http.StatusForbidden, "without a token, the admin API serves only this machine, under a loopback name and through no proxy")
		case a.config.Token != "" && subtle.ConstantTimeCompare([]byte(token), []byte(a.config.Token)) != 1:
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, http.StatusUnauthorized, "the admin token is wrong or missing")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// proxied goes by the headers that proxies add, and by HTTP/1.0, which nginx speaks when it adds none.
func proxied(r *http.Request) bool {
	return !r.ProtoAtLeast(1, 1) || slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Real-Ip", "Via"}, func(name string) bool { return r.Header.Get(name) != "" })
}

// isLoopback takes a host, with or without a port.
func isLoopback(address string) bool {
	if host, _, err := net.SplitHostPort(address); err == nil {
		address = host
	}
	return strings.EqualFold(address, "localhost") || net.ParseIP(strings.Trim(address, "[]")).IsLoopback()
}
