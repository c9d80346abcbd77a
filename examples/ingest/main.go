// Command ingest takes events over HTTP, enriches them, and appends them to a
// file. An event that was answered with 202 reaches the file through any crash.
//
//	go run ./examples/ingest --listen :8080 --out events.jsonl [--store URL] [--fail-rate P]
//	curl -d '{"order": 4711}' localhost:8080/events
//
// A crash may repeat a line. Its id tells the repeats apart from other events.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/ops"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

var (
	listen   = flag.String("listen", "127.0.0.1:8080", "the `address` to take POST /events at")
	out      = flag.String("out", "", "the `file` to append the events to")
	failRate = flag.Float64("fail-rate", 0, "share of the calls of enrich that fail, from 0 to 1")
)

func main() { ops.Main("ingest", wire) }

func wire(t *holdfast.Topology, args []string) error {
	if *out == "" || len(args) > 0 {
		return errors.New("it needs --out FILE, and takes no arguments")
	}
	if !(*failRate >= 0 && *failRate <= 1) {
		return fmt.Errorf("--fail-rate is %v, and must be from 0 to 1", *failRate)
	}
	events := holdfast.Spout(t, "events", spout.HTTP(*listen, "POST /events", decode))
	enriched := holdfast.Bolt(events, "enrich", bolt.Guarded(bolt.Map(enrich)))
	// TextFile writes in batches. Guarded, it waits out a full disk.
	holdfast.Bolt(enriched, "write", bolt.Guarded(bolt.TextFile(*out)))
	return nil
}

// decode accepts one JSON object, and puts it on one line.
func decode(_ *http.Request, body []byte) (string, error) {
	var event bytes.Buffer
	if err := json.Compact(&event, bytes.TrimPrefix(body, []byte("\uFEFF"))); err != nil {
		return "", fmt.Errorf("the body is not JSON: %w", err)
	}
	if event.Bytes()[0] != '{' || !utf8.Valid(body) {
		return "", errors.New("the body must be one JSON object, in UTF-8")
	}
	return event.String(), nil
}

// enrich stands for a call to a service that sometimes fails.
func enrich(ctx context.Context, event string) (string, error) {
	if rand.Float64() < *failRate {
		return "", errors.New("a failure that --fail-rate asked for")
	}
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(struct {
		ID         string          `json:"id"`
		Event      json.RawMessage `json:"event"`
		EnrichedAt time.Time       `json:"enriched_at"`
	}{tuple.From(ctx).MessageID, json.RawMessage(event), time.Now().UTC()})
	return strings.TrimSuffix(line.String(), "\n"), bolt.Permanent(err)
}
