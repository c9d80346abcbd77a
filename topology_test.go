package holdfast_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

func TestMistakesAreReportedBeforeAnythingRuns(t *testing.T) {
	type topology = *holdfast.Topology
	type secretive struct{ hidden int }
	dir := t.TempDir()
	file := filepath.Join(dir, "in.txt")
	must(t, os.WriteFile(file, []byte("precious\n"), 0o600))
	never := spout.Func(func(context.Context, *spout.Out[int]) error {
		t.Error("a spout ran")
		return nil
	})
	in := func(t topology) ints { return holdfast.Spout(t, "in", never) }
	valid := func(t topology) { holdfast.Bolt(in(t), "work", pass()) }
	lines := func(files ...string) func(topology) {
		return func(t topology) {
			holdfast.Bolt(holdfast.Spout(t, "in", spout.Lines(files...)), "work", bolt.TextFile(file))
		}
	}
	from := func(source spout.Source[int]) func(topology) {
		return func(t topology) { holdfast.Bolt(holdfast.Spout(t, "in", source), "work", pass()) }
	}
	for says, c := range map[string]struct {
		wire   func(topology)
		option holdfast.RunOption
	}{
		"it is empty":                    {wire: func(topology) {}},
		"two components are named in":    {wire: func(t topology) { holdfast.Bolt(in(t), "in", pass()) }},
		`name "a{b}:c" must be`:          {wire: func(t topology) { holdfast.Bolt(in(t), "a{b}:c", pass()) }},
		"work has 0 tasks":               {wire: func(t topology) { holdfast.Bolt(in(t), "work", pass(), holdfast.Tasks(0)) }},
		"no bolt reads spout in":         {wire: func(t topology) { in(t) }},
		"bolt work is a zero Bolt":       {wire: func(t topology) { holdfast.Bolt(in(t), "work", bolt.Bolt[int, int]{}) }},
		"cannot name tasks":              {wire: func(t topology) { holdfast.Bolt(holdfast.Direct(in(t)), "work", pass()) }},
		"topology other is merged":       {wire: func(t topology) { holdfast.Merge(in(t), in(holdfast.New("other"))) }},
		"from the stream of one bolt":    {wire: func(t topology) { holdfast.Side(in(t), bolt.NewSide[int]("side")) }},
		"a batch needs a size from 1":    {wire: func(t topology) { holdfast.Bolt(in(t), "work", bolt.Batch[int](0, 0, nil)) }},
		"no input files":                 {wire: lines()},
		"missing.txt: no such file":      {wire: lines(filepath.Join(dir, "missing.txt"))},
		"is a folder":                    {wire: lines(dir)},
		"which spout in reads":           {wire: lines(file)},
		"spout in is a zero Source":      {wire: from(spout.Source[int]{})},
		"it needs OnFail":                {wire: from(never.WithoutReplay())},
		"the rate is -1":                 {wire: from(never.Rate(-1))},
		"with different names":           {wire: from(never.Partitions("a", "a"))},
		"names its own partitions":       {wire: from(spout.Slice(upTo(1)).Partitions("a", "b"))},
		"but the components are in, wor": {valid, holdfast.TasksOf("labour", 2)},
		"work has -1 tasks":              {valid, holdfast.TasksOf("work", -1)},
		"the timeout is 0s":              {valid, holdfast.Timeout(0)},
		"pending messages is 0":          {valid, holdfast.MaxPending(0)},
		"field hidden of holdfast_test.secretive is unexported": {wire: func(t topology) {
			holdfast.Bolt(holdfast.Spout(t, "in", spout.Slice([]secretive{{1}})), "work", new(seen[secretive]).sink())
		}},
	} {
		t.Run(says, func(t *testing.T) {
			topology, options := holdfast.New("test"), []holdfast.RunOption{holdfast.DrainTimeout(time.Second)}
			if c.wire(topology); c.option != nil {
				options = append(options, c.option)
			}
			wantError(t, topology.Run(t.Context(), replay.Memory(), options...), nil, "topology test: ", says)
		})
	}
	if text, err := os.ReadFile(file); string(text) != "precious\n" {
		t.Errorf("the input is now %q (%v)", text, err)
	}
}

func TestATopologyRunsOnce(t *testing.T) {
	topology, w := start(t, replay.Memory(), spout.Slice(upTo(0)), into(pass()))
	must(t, w.Wait())
	wantError(t, topology.Run(t.Context(), replay.Memory()), nil, "has been run before")
}

func TestASpoutThatEndsBadlyDrainsAndFailsTheRun(t *testing.T) {
	for says, end := range map[string]func(context.Context, *spout.Out[string]) error{
		"boom":                 func(context.Context, *spout.Out[string]) error { return errBoom },
		"panic: oops":          func(context.Context, *spout.Out[string]) error { panic("oops") },
		"not declared Bounded": func(context.Context, *spout.Out[string]) error { return nil },
		"limit of 32 MiB": func(ctx context.Context, out *spout.Out[string]) error {
			return out.Emit(ctx, string(make([]byte, spout.MaxMessageBytes+1)))
		},
		"longer than the limit of 1024": func(ctx context.Context, out *spout.Out[string]) error {
			return out.EmitID(ctx, string(make([]byte, 1025)), "")
		},
	} {
		t.Run(says, func(t *testing.T) {
			var got seen[string]
			_, w := start(t, replay.Memory(), spout.Func(func(ctx context.Context, out *spout.Out[string]) error {
				must(t, out.Emit(ctx, "first"))
				return end(ctx, out)
			}), into(got.sink()))
			wantError(t, w.Wait(), nil, "spout in: ", says)
			equalSlices(t, "processed", got.all(), []string{"first"})
		})
	}
}

func TestTasksAndPartitionsOfASpout(t *testing.T) {
	names := spout.Func(func(ctx context.Context, out *spout.Out[string]) error {
		return out.EmitID(ctx, "id-"+out.Partition(), out.Partition())
	}).Bounded("")
	for name, c := range map[string]struct {
		source spout.Source[string]
		tasks  int
		want   int
	}{
		"one for each task": {names, 3, 3},
		"named":             {names.Partitions("eu/west", "us@east", "{ap}", "sa"), 2, 4},
	} {
		t.Run(name, func(t *testing.T) {
			distinct := map[string]bool{}
			_, w := start(t, replay.Memory(), c.source.OnAck(func(_ context.Context, id tuple.ID, v string) {
				distinct[v] = true
				equal(t, "id", id.String(), "id-"+v)
			}), into(new(seen[string]).sink()), holdfast.TasksOf("in", c.tasks))
			must(t, w.Wait())
			equal(t, "partitions", len(distinct), c.want)
		})
	}
}
