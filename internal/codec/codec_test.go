package codec_test

import (
	"errors"
	"io"
	"maps"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/internal/codec"
)

func roundTrip[T any](t rapid.TB, v T) (back T) {
	t.Helper()
	codec, err := codec.New[T]()
	if err != nil {
		t.Fatal(err)
	}
	encoded, err := codec.Append([]byte("prefix"), &v)
	if err == nil {
		err = codec.Decode(encoded[len("prefix"):], &back)
	}
	if clear(encoded); err != nil {
		t.Fatal(err)
	}
	return back
}

func survives[T any](t rapid.TB, v T) {
	t.Helper()
	if back := roundTrip(t, v); !reflect.DeepEqual(back, v) {
		t.Errorf("%#v came back as %#v", v, back)
	}
	c := codecFor(t, reflect.TypeFor[T]())
	packed, errPacked := c.Pack(nil, &v)
	expanded, errExpanded := c.Shape.Expand(nil, packed)
	var unpacked, decoded T
	err := errors.Join(errPacked, errExpanded, c.Unpack(c.Shape, packed, &unpacked), c.Decode(expanded, &decoded))
	if err != nil || !reflect.DeepEqual(unpacked, v) || !reflect.DeepEqual(decoded, v) {
		t.Errorf("%#v was packed, and came back as %#v and %#v, %v", v, unpacked, decoded, err)
	}
}

type embedded struct{ Inner int8 }

type everything struct {
	embedded
	Text    string `json:"text"`
	Zero    *int   `json:"zero,omitempty"`
	Float   float32
	Big     uint64
	Nested  map[string][]*embedded
	ByInt   map[int]bool
	Array   [2]uint16
	Timeout time.Duration
}

func TestValuesSurviveTheTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		survives(t, string(rapid.SliceOf(rapid.Byte()).Draw(t, "text")))
		survives(t, rapid.SliceOfN(rapid.Byte(), 1, 99).Draw(t, "bytes"))
		survives(t, rapid.MapOf(rapid.String(), rapid.String()).Draw(t, "map"))
		survives(t, rapid.Int().Draw(t, "int"))
		survives(t, rapid.Uint64().Draw(t, "uint64"))
		survives(t, rapid.Float64().Draw(t, "float64"))
		survives(t, everything{
			embedded{rapid.Int8().Draw(t, "inner")}, string(rapid.SliceOf(rapid.Byte()).Draw(t, "field")), new(0),
			rapid.Float32().Draw(t, "float32"), rapid.Uint64().Draw(t, "big"),
			rapid.Make[map[string][]*embedded]().Draw(t, "nested"), rapid.Make[map[int]bool]().Draw(t, "by int"),
			rapid.Make[[2]uint16]().Draw(t, "array"), time.Duration(rapid.Int64().Draw(t, "timeout")),
		})
	})
}

// stamped has the methods that tinylib/msgp generates, and like some of those it does not copy.
type stamped struct{ text []byte }

func (s stamped) MarshalMsg(b []byte) ([]byte, error) { return append(b, s.text...), nil }

func (s *stamped) UnmarshalMsg(b []byte) ([]byte, error) {
	s.text = b
	return nil, nil
}

func TestTypesThatEncodeThemselvesSurvive(t *testing.T) {
	type all struct {
		ID      uuid.UUID
		Address netip.Addr
		Number  *big.Int
	}
	survives(t, all{uuid.New(), netip.MustParseAddr("::1"), big.NewInt(math.MinInt64)})
	survives(t, stamped{[]byte("private")})
	survives(t, map[string]any{"a": []any{nil, true, "s", 1.5, int64(-3), int64(3), []byte{1}}, "b": map[string]any{}})
	survives(t, make([]bool, 200_000))
}

func TestATimeKeepsItsNanosecondsAndItsOffset(t *testing.T) {
	for _, at := range []time.Time{{}, time.Date(2026, 12, 31, 23, 59, 59, 123456789, time.FixedZone("", -9*3600))} {
		if back := roundTrip(t, struct{ At time.Time }{at}).At; back.Format(time.RFC3339Nano) != at.Format(time.RFC3339Nano) {
			t.Errorf("%v came back as %v", at, back)
		}
	}
}

func TestATimeWhoseOffsetHasSecondsKeepsItsInstant(t *testing.T) {
	type person struct {
		Born     time.Time
		Children []*person
	}
	born := time.Date(1900, 1, 1, 0, 0, 0, 0, time.FixedZone("AMT", 19*60+32))
	if back := roundTrip(t, person{Children: []*person{nil, {Born: born}}}).Children[1].Born; !back.Equal(born) {
		t.Errorf("%v came back as %v", born, back)
	}
}

type oneWay int

func (oneWay) MarshalText() ([]byte, error) { return []byte("text"), nil }

func TestAFieldCanBeAdded(t *testing.T) {
	type before struct{ Name string }
	type after struct {
		Added int
		Name  string
	}
	old, _ := codec.New[before]()
	current, _ := codec.New[after]()
	encoded, _ := old.Append(nil, &before{"kept"})
	var got after
	if err := current.Decode(encoded, &got); err != nil || got != (after{Name: "kept"}) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func refusal[T any]() error {
	_, err := codec.New[T]()
	return err
}

func valueRefusal[T any](v T) error {
	codec, err := codec.New[T]()
	if err != nil {
		return nil
	}
	_, err = codec.Append(nil, &v)
	return err
}

func TestWhatWouldNotSurviveIsRefused(t *testing.T) {
	type link struct{ Next *link }
	type shadowed struct {
		embedded
		Other int `json:"Inner"`
	}
	type timed struct {
		time.Time
		Lost int
	}
	type wrapped struct {
		*generated
		Lost int
	}
	type skipped struct {
		Token string `json:"-"`
	}
	times, _ := codec.New[[1]time.Time]()
	timeRefusal := times.Check(&[1]time.Time{time.Unix(1<<40, 0)})
	cycle := new(link)
	cycle.Next = cycle
	for says, err := range map[string]error{
		"field text of codec_test.stamped is unexported": refusal[map[string][]struct{ Deep *stamped }](),
		"holds a chan":                              refusal[struct{ Done chan int }](),
		"holds a func":                              refusal[func()](),
		"interface io.Reader":                       refusal[struct{ Body io.Reader }](),
		"stored name of another field":              refusal[shadowed](),
		"embeds time.Time":                          refusal[timed](),
		"embeds *codec_test.generated":              refusal[wrapped](),
		"field Token":                               refusal[skipped](),
		"only one of MarshalText and UnmarshalText": refusal[struct{ Level *oneWay }](),
		"outside the years":                         timeRefusal,
		"cyclic":                                    valueRefusal(cycle),
		"holds a int,":                              valueRefusal(map[string]any{"n": 1}),
	} {
		if !errors.Is(err, codec.ErrNotEncodable) || !strings.Contains(err.Error(), says) {
			t.Errorf("want an error that says %q, got %v", says, err)
		}
	}
}

type generated struct{}

func (*generated) MarshalMsg(dst []byte) ([]byte, error)   { return dst, nil }
func (*generated) UnmarshalMsg(src []byte) ([]byte, error) { return src, nil }

func TestTheSchemaOfAnArrayOfFieldsHasTheirOrder(t *testing.T) {
	before, _ := codec.New[struct {
		_             struct{} `cbor:",toarray"`
		Debit, Credit int
	}]()
	after, _ := codec.New[struct {
		_             struct{} `cbor:",toarray"`
		Credit, Debit int
	}]()
	if maps.Equal(before.Schema, after.Schema) {
		t.Errorf("both are %v", after.Schema)
	}
}

func plain[T any]() bool {
	codec, _ := codec.New[T]()
	return codec.Plain
}

func TestOnlyValuesThatCannotChangeArePlain(t *testing.T) {
	type flat struct {
		Name string
		At   time.Time
		Pair [2]int
	}
	if !plain[string]() || !plain[int]() || !plain[flat]() {
		t.Error("an immutable type is not plain")
	}
	if plain[[]byte]() || plain[*flat]() || plain[[1][]int]() || plain[struct{ M map[int]int }]() || plain[any]() {
		t.Error("a mutable type is plain")
	}
}
