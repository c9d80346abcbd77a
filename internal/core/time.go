package core

import (
	"fmt"
	"math"
	"time"
)

// Time is an instant, in nanoseconds since 1900, so that zero can stand for none.
type Time int64

const (
	// Never is after every time.
	Never Time = math.MaxInt64
	// Epoch is the start of 1970, from which windows are counted.
	Epoch Time = 2_208_988_800 * Time(time.Second)
	// MaxSkew is how far an event time may be ahead of the worker's clock, and still move event time on.
	MaxSkew = Time(time.Minute)
	// MaxSpan is the longest window, gap or lateness. No sum of it and a time overflows.
	MaxSpan = 10 * 366 * 24 * time.Hour
)

// The years 1900 and 2150 begin at these Unix seconds.
const firstSecond, lastSecond = -2_208_988_800, 5_680_281_600

// TimeOf converts a time, unless it is out of range.
func TimeOf(t time.Time) (Time, error) {
	at := TimeOrNone(t)
	if at == 0 {
		return 0, fmt.Errorf("the time %v is not between the years 1900 and 2150", t)
	}
	return at, nil
}

// TimeOrNone converts a time, and returns zero if it is out of range.
func TimeOrNone(t time.Time) Time {
	second := t.Unix()
	if second < firstSecond || second >= lastSecond {
		return 0
	}
	return Time(second-firstSecond)*Time(time.Second) + Time(t.Nanosecond())
}

// Now reads the clock.
func Now() Time { return Epoch + Time(time.Now().UnixNano()) }

// Std returns the time in UTC, or the zero time for none.
func (t Time) Std() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(t-Epoch)).UTC()
}

// Stamp is a message's place in event time. The zero Stamp is that of a message with none.
type Stamp struct {
	Time Time `cbor:"time,omitempty"`
	// Horizon is how far event time had come when the message was accepted: the
	// newest time before it in its partition, less the allowed lateness. The message is
	// late for a window that ends by then. While it is pending, the watermark stays
	// there, so whether it is late never depends on when or how often it is delivered.
	Horizon Time `cbor:"horizon,omitempty"`
}
