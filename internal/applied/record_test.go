package applied

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/google/uuid"
	"pgregory.net/rapid"
)

type stored map[string][]byte

func (s stored) save(r *Record) {
	r.Save(func(key string) { delete(s, key) }, func(int) []byte { return nil }, func(key string, body []byte) { s[key] = body })
}

func (s stored) bytes() (n int) {
	for _, body := range s {
		n += len(body)
	}
	return n
}

// origins gives equal origins the same pointer, as the tuples of one run have.
type origins map[Origin]*Origin

func (known origins) of(o Origin) *Origin {
	if known[o] == nil {
		known[o] = &o
	}
	return known[o]
}

// recordModel is a record with its store, beside plain counts of all that has come.
type recordModel struct {
	record  *Record
	store   stored
	origins origins
	floors  map[uuid.UUID]Floor
	brought map[brought]int
}

type brought struct {
	Origin
	Message
	hash uint64
}

var (
	someSeqs    = []uint64{0, 1, 2, 5, 255, 256, 257, 600, 4095, 4096}
	someSources = rapid.SampledFrom([]uuid.UUID{{1}, {2}})
)

func (m *recordModel) draw(t *rapid.T, paths ...Path) (in brought, settled bool) {
	in.Source = someSources.Draw(t, "source")
	in.Path = rapid.SampledFrom(paths).Draw(t, "path")
	in.Seq = rapid.SampledFrom(someSeqs).Draw(t, "seq")
	return in, m.floors[in.Source].Settled(in.Seq)
}

func (m *recordModel) bringValue(t *rapid.T) {
	in, settled := m.draw(t, ByValue)
	if settled {
		return
	}
	in.Delivery = Delivery(rapid.Uint64Max(2).Draw(t, "delivery"))
	in.hash = rapid.SampledFrom([]uint64{0, 2 * dictionarySlots, math.MaxUint64}).Draw(t, "hash") // two share a slot
	most := 0
	for other := in; other.Delivery < in.Delivery+3; other.Delivery++ {
		same := other
		same.Delivery %= 3
		most = max(most, m.brought[same])
	}
	o := m.origins.of(in.Origin)
	if got := m.record.Repeats(o, in.Message, in.hash); got != (m.brought[in] < most) {
		t.Fatalf("Repeats is %v, with %d of %d brought", got, m.brought[in], most)
	}
	m.record.AddValue(o, in.Message, in.hash)
	m.brought[in]++
}

func (m *recordModel) bringNumber(t *rapid.T) {
	in, settled := m.draw(t, OnlyPath, 7, 8)
	if settled {
		return
	}
	in.Position = rapid.SampledFrom([]uint64{0, in.Seq + 1, 1 << 40}).Draw(t, "position")
	whole := in
	whole.Path = OnlyPath
	want := m.brought[in]+m.brought[whole] > 0
	if got := m.record.HasNumber(in.Stream, in.Message); got != want {
		t.Fatalf("HasNumber is %v", got)
	}
	listed := roaring64.New()
	m.record.ListMessages(in.Stream, listed)
	if want && !listed.Contains(in.Seq) {
		t.Fatal("the message is not listed")
	}
	if !want {
		m.record.AddNumber(m.origins.of(in.Origin), in.Message)
		m.brought[in]++
	}
}

// bringFresh adds a tuple with no lookup, as a first delivery does.
func (m *recordModel) bringFresh(t *rapid.T) {
	in, settled := m.draw(t, ByValue, OnlyPath, 7)
	switch {
	case settled:
		return
	case in.Path == ByValue:
		m.record.AddValue(m.origins.of(in.Origin), in.Message, in.hash)
	default:
		m.record.AddNumber(m.origins.of(in.Origin), in.Message)
	}
	m.brought[in]++
}

func (m *recordModel) reload(t *rapid.T) {
	m.store.save(m.record)
	m.record = new(Record)
	for _, key := range rapid.Permutation(slices.Sorted(maps.Keys(m.store))).Draw(t, "order") {
		if err := m.record.Load(key, m.store[key]); err != nil {
			t.Fatal(err)
		}
	}
}

func (m *recordModel) settle(t *rapid.T) {
	source := someSources.Draw(t, "source")
	before := m.floors[source]
	floor := Floor{Below: max(before.Below, rapid.SampledFrom(someSeqs).Draw(t, "below"))}
	for _, seq := range someSeqs {
		if !before.Settled(seq) && rapid.Bool().Draw(t, "excepted") {
			floor.Except = append(floor.Except, seq)
		}
	}
	m.floors[source] = floor
	m.trim()
}

func (m *recordModel) trim() {
	m.record.Trim(func(source uuid.UUID) (Floor, bool) { return m.floors[source], true })
}

func TestARecordAgreesWithPlainCountsThroughSavesLoadsAndTrims(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &recordModel{new(Record), stored{}, origins{}, map[uuid.UUID]Floor{}, map[brought]int{}}
		t.Repeat(map[string]func(*rapid.T){
			"value": m.bringValue, "another value": m.bringValue, "a third value": m.bringValue,
			"number": m.bringNumber, "another number": m.bringNumber,
			"fresh": m.bringFresh, "fresh again": m.bringFresh, "fresh once more": m.bringFresh,
			"save": func(*rapid.T) { m.store.save(m.record) },
			"restore": func(*rapid.T) {
				clear(m.store)
				m.record.Unsave()
			},
			"reload": m.reload,
			"settle": m.settle,
		})
		m.floors = map[uuid.UUID]Floor{{1}: {Below: 10_000}, {2}: {Below: 10_000}}
		m.trim()
		m.store.save(m.record)
		if len(m.store) > 0 || m.record.Tuples() != 0 {
			t.Fatalf("%d tuples and the entries %v are left", m.record.Tuples(), slices.Collect(maps.Keys(m.store)))
		}
	})
}

func TestEntriesComeBackAsTheyWereStored(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := &Origin{Stream: Stream{Path: rapid.SampledFrom([]Path{ByValue, OnlyPath}).Draw(t, "path")}}
		words := rapid.SampledFrom(rapid.SliceOfN(rapid.Uint64(), 1, 4).Draw(t, "words"))
		var r, loaded Record
		for range rapid.IntRange(1, 3).Draw(t, "saves") {
			for range rapid.IntRange(1, 20).Draw(t, "entries") {
				r.add(o, rapid.Uint64Max(o.size()-1).Draw(t, "seq"), words.Draw(t, "word")|1)
			}
			store := stored{}
			store.save(&r)
			for key, body := range store {
				if err := loaded.Load(key, body); err != nil {
					t.Fatal(err)
				}
			}
		}
		r.Unpack()
		got, want := &loaded.last.runs[0], &r.last.runs[0]
		for i := range want.messages {
			if got.arrival(i) != want.arrival(i) {
				t.Fatalf("entry %d is %v, want %v", i, got.arrival(i), want.arrival(i))
			}
		}
	})
}

// version1Part has message 300 twice, with a hash of 5 that is spelled out and then taken from its slot.
func version1Part(source uuid.UUID) []byte {
	part := source[:]
	for _, word := range []uint64{300 / 256, 77, 2} {
		part = binary.LittleEndian.AppendUint64(part, word)
	}
	part = binary.LittleEndian.AppendUint64(append(part, 300%256), 5)
	return append(part, 300%256, 4, 0)
}

func TestARecordOfVersion1IsHonoured(t *testing.T) {
	source := uuid.New()
	for _, key := range []string{"0", standalonePrefix + source.String() + "/1"} {
		var r Record
		if err := r.Load(key, version1Part(source)); err != nil {
			t.Fatal(err)
		}
		replay, m := &Origin{Stream: Stream{Source: source}}, Message{Seq: 300}
		for _, want := range []bool{true, true, false} {
			if got := r.Repeats(replay, m, 5); got != want {
				t.Errorf("%s: Repeats is %v", key, got)
			}
			r.AddValue(replay, m, 5)
		}
		store := stored{key: nil}
		r.Trim(func(uuid.UUID) (Floor, bool) { return Floor{Below: 301}, true })
		store.save(&r)
		if len(store) > 0 {
			t.Errorf("%s: the entries %v are left", key, slices.Collect(maps.Keys(store)))
		}
	}
}

func FuzzLoad(f *testing.F) {
	var r Record
	store := stored{}
	r.AddValue(&Origin{Delivery: 1}, Message{Seq: 300}, 5)
	r.AddNumber(&Origin{Stream: Stream{Path: 7}}, Message{Seq: 300})
	r.AddNumber(&Origin{Stream: Stream{Path: 7}}, Message{Seq: 301, Position: 9000})
	store.save(&r)
	f.Add(store["0"], false)
	f.Add(store["0"][1:], true)
	f.Add(version1Part(uuid.Nil), true)
	f.Fuzz(func(t *testing.T, body []byte, standalone bool) {
		var r Record
		if r.Load(map[bool]string{true: standalonePrefix, false: "1"}[standalone], body) != nil {
			return
		}
		if r.Tuples() > len(body) {
			t.Fatalf("%d bytes gave %d tuples", len(body), r.Tuples())
		}
		r.Trim(func(uuid.UUID) (Floor, bool) { return Floor{Below: 302, Except: []uint64{300}}, true })
		stored{}.save(&r)
	})
}

func TestTheStoredSizeOfATuple(t *testing.T) {
	const tuples, partitions = 100_000, 16
	numbers, values := &Origin{Stream: Stream{Path: OnlyPath}}, new(Origin)
	for name, c := range map[string]struct {
		add  func(r *Record, n uint64)
		most float64
	}{
		"by number": {func(r *Record, n uint64) { r.AddNumber(numbers, Message{Seq: n * partitions}) }, 1.2},
		"of a line": {func(r *Record, n uint64) { r.AddNumber(numbers, Message{n * partitions, n * partitions * 80}) }, 3.2},
		"of a word": {func(r *Record, n uint64) { r.AddValue(values, Message{Seq: n * 2 / 3}, n%500*2) }, 2.2},
	} {
		r, store := new(Record), stored{}
		for n := range uint64(tuples) {
			c.add(r, n)
		}
		store.save(r)
		if got := float64(store.bytes()) / tuples; got > c.most {
			t.Errorf("a tuple %s takes %.2f bytes, want at most %v", name, got, c.most)
		}
	}
}

func TestBucketsThatAreKeptForExceptionsTakeTurns(t *testing.T) {
	const buckets = 10 * leastSweep
	var r Record
	floor := Floor{Below: buckets * valueBucketMessages}
	for seq := uint64(0); seq < floor.Below; seq += valueBucketMessages {
		r.AddValue(new(Origin), Message{Seq: seq}, 1)
		floor.Except = append(floor.Except, seq)
	}
	looks := 0
	floorOf := func(uuid.UUID) (Floor, bool) {
		looks++
		return floor, true
	}
	stored{}.save(&r)
	r.Trim(floorOf)
	floor.Except, looks = nil, 0
	r.Trim(floorOf)
	if looks > leastSweep || r.Swept() {
		t.Errorf("one trim has looked at %d of %d buckets", looks, buckets)
	}
	for !r.Swept() {
		r.Sweep(floorOf)
	}
	if r.Tuples() != 0 {
		t.Errorf("%d tuples are left", r.Tuples())
	}
}

func TestABucketThatGrowsAfterItWasThinnedIsThinnedAgain(t *testing.T) {
	r, o := new(Record), new(Origin)
	settleUpTo := func(from, below uint64) {
		for seq := from; seq < below; seq++ {
			r.AddValue(o, Message{Seq: seq}, 1)
		}
		stored{}.save(r)
		r.Trim(func(uuid.UUID) (Floor, bool) { return Floor{Below: below, Except: []uint64{5}}, true })
	}
	settleUpTo(0, 10)
	settleUpTo(10, 100)
	if r.Tuples() != 1 {
		t.Errorf("%d tuples are on record, want that of the exception", r.Tuples())
	}
}

func TestWhichReplaysDiffer(t *testing.T) {
	// Each text is the values of one delivery. Capitals are in another partition.
	for name, c := range map[string]struct {
		deliveries []string
		pending    bool
		want       int
	}{
		"no replay":                       {deliveries: []string{"aB"}},
		"the same in another order":       {deliveries: []string{"aaB", "Baa"}},
		"the first attempt was cut short": {deliveries: []string{"a", "B", "aaB"}},
		"the replay was cut short":        {deliveries: []string{"aaB", "a"}},
		"another value":                   {deliveries: []string{"ab", "ac"}, want: 1},
		"another partition":               {deliveries: []string{"a", "A"}, want: 1},
		"other counts":                    {deliveries: []string{"aab", "abb"}, want: 1},
		"the last word is not yet said":   {deliveries: []string{"a", "b"}, pending: true},
	} {
		records := []*Record{{}, {}}
		for n, values := range c.deliveries {
			for _, value := range values {
				records[value/'a'].AddValue(&Origin{Delivery: Delivery(n)}, Message{Seq: 3}, uint64(value)*2)
			}
		}
		floor := Floor{Below: 9}
		if c.pending {
			floor.Except = []uint64{3}
		}
		for _, r := range records {
			r.Unpack()
			r.Trim(func(uuid.UUID) (Floor, bool) { return floor, true })
		}
		if got := Differing(records); got != c.want || Differing(records) != 0 {
			t.Errorf("%s: %d messages differ, want %d and then none", name, got, c.want)
		}
	}
}

// BenchmarkRecord spreads tuples over 16 records, which are saved and trimmed now and then.
func BenchmarkRecord(b *testing.B) {
	const partitions, tuplesInCommit = 16, 1 << 17
	numbers, values := &Origin{Stream: Stream{Path: OnlyPath}}, new(Origin)
	for name, perMessage := range map[string]uint64{"numbers": 1, "words": 25} {
		b.Run(name, func(b *testing.B) {
			var records [partitions]Record
			for n := range uint64(b.N) {
				hash := (n * n >> 3 % 4096) * 0x9E3779B97F4A7C15
				if perMessage == 1 {
					records[hash>>60].AddNumber(numbers, Message{Seq: n})
				} else {
					records[hash>>60].AddValue(values, Message{Seq: n / 25}, hash)
				}
				for i := 0; n%tuplesInCommit == 0 && i < partitions; i++ {
					records[i].Save(func(string) {}, func(size int) []byte { return make([]byte, 0, size) }, func(string, []byte) {})
					records[i].Trim(func(uuid.UUID) (Floor, bool) { return Floor{Below: n / perMessage}, true })
					Differing([]*Record{&records[i]})
				}
			}
		})
	}
}
