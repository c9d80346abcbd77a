package codec

import (
	"errors"
	"time"
)

// The zero time is stored as null. Any other is its text in RFC 3339, except in the packed form. There it is
// its Unix seconds, or if that is not all, an array of those, the nanoseconds and the zone's offset in minutes.
const packedTimeParts = 3

const (
	daySeconds = 24 * 60 * 60
	// These years begin at so many Unix seconds.
	yearOne, year9999 = -62135596800, 253370764800
)

var errFarTime = errors.New("it has a time outside the years 0 to 9999, or in a zone a day or more from UTC")

// offsetOf returns the offset of a time's zone in seconds.
func offsetOf(t *time.Time) (seconds int) {
	if t.Location() != time.UTC {
		_, seconds = t.Zone()
	}
	return seconds
}

// hasSeconds holds for the offsets of the local mean times of old dates. RFC 3339 would cut
// the seconds off and so move the instant, and UTC must serve instead.
func hasSeconds(offset int) bool { return offset%60 != 0 }

func checkTime(t *time.Time) error {
	if offset := offsetOf(t); !isNear(t, offset) && beyondRFC3339(t, offset) {
		return errFarTime
	}
	return nil
}

// isNear holds for nearly all times that RFC 3339 can express, and for no others.
func isNear(t *time.Time, offset int) bool {
	seconds := t.Unix()
	return seconds >= yearOne && seconds < year9999 && offset > -daySeconds && offset < daySeconds
}

// isWholeSecond holds for nearly all times that are packed as one number, and for no others.
func isWholeSecond(t *time.Time) bool {
	return t.Location() == time.UTC && t.Nanosecond() == 0 && uint64(t.Unix()) < year9999
}

// beyondRFC3339 holds for a time whose year has more than four digits, or whose zone is a day or more from UTC.
func beyondRFC3339(t *time.Time, offset int) bool {
	farYear := func(t time.Time) bool { return t.Year() < 0 || t.Year() > 9999 }
	return offset <= -daySeconds || offset >= daySeconds || farYear(*t) || hasSeconds(offset) && farYear(t.UTC())
}

func (w *writer) time(dst []byte, t *time.Time) []byte {
	offset := offsetOf(t)
	if !isNear(t, offset) && beyondRFC3339(t, offset) {
		return w.fail(dst, errFarTime)
	}
	if w.form&packed != 0 {
		return appendPackedTime(dst, t, offset)
	}
	if hasSeconds(offset) {
		w.needs |= allInUTC
	}
	if w.form&allInUTC != 0 && offset != 0 {
		utc := t.UTC()
		return w.time(dst, &utc)
	}
	return appendTimeText(dst, *t)
}

func appendTimeText(dst []byte, t time.Time) []byte {
	if t.IsZero() {
		return append(dst, null)
	}
	var buffer [len(time.RFC3339Nano)]byte
	return appendString(dst, majorText, t.AppendFormat(buffer[:0], time.RFC3339Nano))
}

func appendPackedTime(dst []byte, t *time.Time, offset int) []byte {
	switch {
	case t.IsZero():
		return append(dst, null)
	case hasSeconds(offset):
		offset = 0
	}
	if offset == 0 && t.Nanosecond() == 0 {
		return appendInt(dst, t.Unix())
	}
	dst = appendInt(append(dst, majorArray|packedTimeParts), t.Unix())
	dst = appendInt(dst, int64(t.Nanosecond()))
	return appendInt(dst, int64(offset/60))
}

// cutTime reads a time in any form.
func cutTime(src []byte, t *time.Time) (rest []byte, ok bool) {
	switch {
	case isNull(src):
		*t = time.Time{}
		return src[1:], true
	case len(src) > 0 && src[0] == majorArray|packedTimeParts:
		return cutTimeParts(src[1:], t)
	}
	if seconds, rest, ok := cutInt(src); ok {
		*t = time.Unix(seconds, 0).UTC()
		return rest, true
	}
	text, rest, ok := cutString(src, majorText)
	return rest, ok && t.UnmarshalText(text) == nil
}

// cutTimeParts gives a time the zone that [time.Parse] would give its text.
func cutTimeParts(src []byte, t *time.Time) (rest []byte, ok bool) {
	var parts [packedTimeParts]int64
	for i := range parts {
		if parts[i], src, ok = cutInt(src); !ok {
			return nil, false
		}
	}
	*t = time.Unix(parts[0], parts[1])
	switch offset := int(parts[2]) * 60; {
	case offset == 0:
		*t = t.UTC()
	case offset != offsetOf(t):
		*t = t.In(time.FixedZone("", offset))
	}
	return src, true
}
