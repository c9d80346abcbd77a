package ops

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/inspect"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/replay"
)

const (
	defaultListed   = 100
	maxListed       = 10_000
	maxRequestBytes = 8 << 20
)

var errBadRequest = errors.New("bad request")

// endpoint answers one call of the admin API with a value for JSON.
type endpoint func(r *http.Request, run *engine.Run) (any, error)

func (a *Admin) endpoints() map[string]endpoint {
	pause := func(paused bool) endpoint {
		return func(r *http.Request, run *engine.Run) (any, error) {
			err := run.Pause(r.Context(), paused)
			return run.Status(), err
		}
	}
	return map[string]endpoint{
		"GET /api/status": func(r *http.Request, run *engine.Run) (any, error) {
			s := run.GroupStatus(r.Context())
			s.Jaeger, s.Service = a.config.Jaeger, a.config.Service
			return s, nil
		},
		"GET /api/where": func(r *http.Request, run *engine.Run) (any, error) {
			if r.FormValue("id") == "" {
				return nil, fmt.Errorf("%w: the id is empty", errBadRequest)
			}
			return run.Where(r.Context(), r.FormValue("id"))
		},
		"GET /api/store": func(r *http.Request, run *engine.Run) (any, error) {
			return inspect.Contents(r.Context(), run.Store(), run.Status().Topology)
		},
		"GET /api/dead":          listDead,
		"POST /api/dead/redrive": resolveDead(true),
		"POST /api/dead/discard": resolveDead(false),
		"POST /api/pause":        pause(true),
		"POST /api/resume":       pause(false),
	}
}

func (a *Admin) answering(serve endpoint) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		run := a.run.Load()
		if run == nil {
			writeError(w, http.StatusServiceUnavailable, "the topology is still starting")
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
		switch answer, err := serve(r, run); {
		case errors.Is(err, errBadRequest):
			writeError(w, http.StatusBadRequest, err.Error())
		case err != nil:
			writeError(w, http.StatusServiceUnavailable, err.Error())
		default:
			writeJSON(w, http.StatusOK, answer)
		}
	})
}

func writeError(w http.ResponseWriter, code int, text string) {
	writeJSON(w, code, map[string]string{"error": text})
}

func writeJSON(w http.ResponseWriter, code int, answer any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(answer) // the client has gone
}

// listDead returns the latest dead letters.
func listDead(r *http.Request, run *engine.Run) (any, error) {
	limit, err := strconv.Atoi(cmp.Or(r.FormValue("limit"), strconv.Itoa(defaultListed)))
	if err != nil || limit < 1 || limit > maxListed {
		return nil, fmt.Errorf("%w: the limit must be from 1 to %d", errBadRequest, maxListed)
	}
	return inspect.DeadLetters(r.Context(), run.Store(), limit, run.Partition())
}

func resolveDead(redrive bool) endpoint {
	return func(r *http.Request, run *engine.Run) (any, error) {
		var selection status.Selection
		if err := json.NewDecoder(r.Body).Decode(&selection); err != nil || selection.All == (len(selection.IDs) > 0) {
			return nil, fmt.Errorf(`%w: the body must be {"ids": […]} or {"all": true}`, errBadRequest)
		}
		var chosen []replay.DeadLetter
		match := inspect.Matcher(selection.IDs...)
		err := run.DeadLetters(r.Context(), func(letter replay.DeadLetter) bool {
			if selection.All || match(letter.ID) {
				chosen = append(chosen, replay.DeadLetter{ID: letter.ID, Source: letter.Source})
			}
			return true
		})
		if err != nil {
			return nil, err
		}
		n, err := run.Resolve(r.Context(), chosen, redrive)
		return status.Resolved{Count: n}, err
	}
}
