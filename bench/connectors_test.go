package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/testserver/redisserver"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

const sampleLine = "2027-01-01T12:00:00Z,customer-0042,SKU-123456,12999"

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// runEndless starts a source and its load, and waits for b.N acks.
func runEndless[T any](b *testing.B, source spout.Source[T], load func()) {
	b.Helper()
	acks, done, t := 0, make(chan struct{}), holdfast.New(topologyName)
	discard(holdfast.Spout(t, "source", source.OnAck(func(context.Context, tuple.ID, T) {
		acks++
		if acks == b.N {
			close(done)
		}
	})))
	b.ResetTimer()
	w := holdfasttest.Start(b, t, replay.Memory(), holdfast.Logger(slog.New(slog.DiscardHandler)))
	load()
	<-done
	b.StopTimer()
	check(b, w.Stop())
}

func BenchmarkSpout(b *testing.B) {
	b.Run("Slice", func(b *testing.B) {
		runAll(b, "memory", spout.Slice(slices.Repeat([]string{sampleLine}, b.N)), discard)
	})
	b.Run("Seq", func(b *testing.B) { runAll(b, "memory", spout.Seq(slices.Values(make([]int, b.N))), discard) })
	b.Run("Chan", func(b *testing.B) {
		values := make(chan string, 1024)
		go func() {
			for range b.N {
				values <- sampleLine
			}
			close(values)
		}()
		runAll(b, "memory", spout.Chan(values), discard)
	})
	b.Run("Lines", func(b *testing.B) {
		path := filepath.Join(b.TempDir(), "lines")
		check(b, os.WriteFile(path, []byte(strings.Repeat(sampleLine+"\n", b.N)), 0o600))
		runAll(b, "memory", spout.Lines(path), discard)
	})
	b.Run("Lines,files of 10", func(b *testing.B) {
		folder := b.TempDir()
		paths := make([]string, b.N/10+1)
		for i := range paths {
			paths[i] = filepath.Join(folder, strconv.Itoa(i))
			check(b, os.WriteFile(paths[i], []byte(strings.Repeat(sampleLine+"\n", 10)), 0o600))
		}
		runAll(b, "memory", spout.Lines(paths...), discard)
	})
	b.Run("Inbox", benchmarkInbox)
	b.Run("Socket", benchmarkSocket)
	b.Run("HTTP", benchmarkHTTP)
	b.Run("RedisStream", func(b *testing.B) {
		client := redisserver.ForTest(b).Client
		for left := b.N; left > 0; left -= 1000 {
			pipe := client.Pipeline()
			for range min(left, 1000) {
				pipe.XAdd(b.Context(), &redis.XAddArgs{Stream: "in", Values: []string{"line", sampleLine}})
			}
			_, err := pipe.Exec(b.Context())
			check(b, err)
		}
		runEndless(b, spout.RedisStream(client, spout.ConsumerGroup{Stream: "in", Group: "bench"}), func() {})
	})
}

// benchmarkInbox has 64 goroutines that submit.
func benchmarkInbox(b *testing.B) {
	var inbox spout.Inbox[string]
	var sent atomic.Int64
	runEndless(b, inbox.Source(), func() {
		var group errgroup.Group
		for range 64 {
			group.Go(func() (err error) {
				for err == nil && sent.Add(1) <= int64(b.N) {
					_, err = inbox.Submit(b.Context(), "", sampleLine)
				}
				return err
			})
		}
		check(b, group.Wait())
	})
}

func benchmarkSocket(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(b, err)
	defer listener.Close()
	text := strings.Repeat(sampleLine+"\n", b.N)
	runEndless(b, spout.Socket(listener.Addr().String()), func() {
		conn, err := listener.Accept()
		check(b, err)
		b.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, text)
		check(b, err)
	})
}

// benchmarkHTTP has 64 clients in the same process.
func benchmarkHTTP(b *testing.B) {
	const clients = 64
	var inbox spout.Inbox[string]
	server := httptest.NewServer(inbox.Handler(func(_ *http.Request, body []byte) (string, error) { return string(body), nil }))
	defer server.Close()
	server.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = clients
	var sent atomic.Int64
	post := func() (err error) {
		for err == nil && sent.Add(1) <= int64(b.N) {
			var reply *http.Response
			reply, err = server.Client().Post(server.URL, "text/plain", strings.NewReader(sampleLine))
			if err == nil {
				_, err = io.Copy(io.Discard, reply.Body)
				err = errors.Join(err, reply.Body.Close())
			}
		}
		return err
	}
	runEndless(b, inbox.Source(), func() {
		var group errgroup.Group
		for range clients {
			group.Go(post)
		}
		check(b, group.Wait())
	})
}

func BenchmarkSink(b *testing.B) {
	b.Run("TextFile", func(b *testing.B) {
		runAll(b, "memory", repeated(b.N, sampleLine), through(bolt.TextFile(filepath.Join(b.TempDir(), "out")), 1))
	})
	b.Run("TextShards", func(b *testing.B) {
		runAll(b, "memory", repeated(b.N, sampleLine), func(in holdfast.Stream[string]) {
			holdfast.Bolt(in, "write", bolt.TextShards(filepath.Join(b.TempDir(), "out"), 4))
		})
	})
	b.Run("RedisStream", func(b *testing.B) {
		runAll(b, "memory", repeated(b.N, map[string]string{"line": sampleLine}), through(bolt.RedisStream(redisserver.ForTest(b).Client, "out"), 1))
	})
}
