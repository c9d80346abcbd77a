// Command orders is a topology with something to look at: orders are validated,
// paid for through a flaky service, and written in batches. Now and then one is poison.
//
//	go run ./examples/orders [--rate ORDERS_PER_S] [--count N] [--decline-rate P]
//	go run ./cmd/holdfast where order-4711
//
// It prints the address of its dashboard. `go run ./ops/demo` runs it with Redis and Jaeger.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/ops"
	"github.com/holdfast/holdfast/spout"
)

var (
	rate        = flag.Float64("rate", 200, "orders each second")
	count       = flag.Uint64("count", 0, "place only this many orders, and then wait; 0 means no end")
	declineRate = flag.Float64("decline-rate", 0.03, "share of the calls that the payment service fails")
)

// poisonEvery is how often an order has a negative total.
const poisonEvery = 1500

type order struct {
	Number uint64 `json:"number"`
	Item   string `json:"item"`
	Cents  int64  `json:"cents"`
}

func main() {
	ops.Main("orders", func(t *holdfast.Topology, _ []string) error {
		orders := holdfast.Spout(t, "orders", spout.Seekable(place).Rate(*rate))
		valid := holdfast.Bolt(orders, "validate", bolt.Map(validate))
		paid := holdfast.Bolt(valid, "pay", bolt.Map(pay), holdfast.Tasks(3))
		holdfast.Bolt(paid, "write", bolt.Guarded(bolt.Batch(100, 200*time.Millisecond, write(t.Counter("cents_booked")))))
		return nil
	})
}

// place makes up orders. Each follows from its number, so it can be made again.
func place(ctx context.Context, cursor *spout.Cursor[order]) error {
	items := []string{"anchor", "rope <10 m>", "shackle", "buoy"}
	for n := cursor.Position() + 1; *count == 0 || n <= *count; n++ {
		o := order{n, items[n%uint64(len(items))], int64(500 + n*37%9000)}
		if n%poisonEvery == 13 {
			o.Cents = -o.Cents
		}
		if err := cursor.EmitID(ctx, fmt.Sprint("order-", n), o, n); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return nil
}

func validate(_ context.Context, o order) (order, error) {
	if o.Cents <= 0 {
		return o, bolt.Permanent(errors.New("the total is not above zero"))
	}
	return o, nil
}

// pay stands for a call to another service. Its span nests under the bolt's.
func pay(ctx context.Context, o order) (order, error) {
	_, span := otel.Tracer("orders").Start(ctx, "charge card")
	defer span.End()
	time.Sleep(5*time.Millisecond + rand.N(10*time.Millisecond))
	if rand.Float64() < *declineRate {
		return o, errors.New("the payment service answered 502")
	}
	return o, nil
}

// write stands for one statement that inserts many rows.
func write(booked *holdfast.Counter) func(context.Context, []bolt.Item[order]) error {
	return func(_ context.Context, items []bolt.Item[order]) error {
		time.Sleep(10 * time.Millisecond)
		for _, item := range items {
			booked.Add(uint(item.Value.Cents))
		}
		return nil
	}
}
