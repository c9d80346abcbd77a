package ops

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/holdfast/holdfast"
)

// load reads settings for a program that has a flag of its own, and a timeout of a minute.
func load(t *testing.T, file string, env map[string]string, args ...string) (*settings, string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	own := flag.NewFlagSet("test", flag.ContinueOnError)
	region := own.String("region", "default", "")
	s := newSettings("test", own, []holdfast.RunOption{holdfast.Timeout(time.Minute), holdfast.TasksOf("a", 9)})
	err := s.load(append(args, "--config", path), func(name string) (string, bool) {
		value, ok := env[name]
		return value, ok
	})
	return s, *region, err
}

func TestFlagBeatsEnvironmentBeatsFileBeatsDefault(t *testing.T) {
	file, env := "timeout: 1s\nregion: file\ntasks: {b: 1, c: 1, d: 1}", map[string]string{"HOLDFAST_TIMEOUT": "2s", "HOLDFAST_REGION": "env", "HOLDFAST_TASKS": "c=2, d=2"}
	for want, c := range map[string]struct {
		file string
		env  map[string]string
		args []string
	}{
		"1m0s default a=9":        {},
		"1s file a=9,b=1,c=1,d=1": {file: file},
		"2s env a=9,b=1,c=2,d=2":  {file: file, env: env},
		"3s flag a=9,b=1,c=2,d=3": {file, env, []string{"--timeout=3s", "--region", "flag", "--tasks", "d=3"}},
	} {
		s, region, err := load(t, c.file, c.env, c.args...)
		if got := fmt.Sprint(s.run.Timeout, " ", region, " ", taskCounts(s.run.Tasks)); got != want || err != nil {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}

func TestAFileIsReadHoweverItWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("max-pending: 7\r\n")
	for _, file := range []string{"max-pending: 7", "\uFEFF# a comment\r\n\r\nMAX_PENDING: '7'\r\nregion:\r\n", `{"max-pending": 7}`, utf16} {
		if s, _, err := load(t, file, nil); err != nil || s.run.MaxMessages != 7 {
			t.Errorf("%q gave %d and %v", file, s.run.MaxMessages, err)
		}
	}
}

func TestAMistypedFlagDoesNotShowItsValue(t *testing.T) {
	if _, _, err := load(t, "", nil, "-store=redis://:secret@localhost"); err == nil || !strings.HasSuffix(err.Error(), "-store") {
		t.Errorf("got %v", err)
	}
}

func TestABadSettingNamesItsOrigin(t *testing.T) {
	for says, c := range map[string]struct {
		file, env string
		args      []string
	}{
		"config.yaml:2: timout: there is no such setting":     {file: "\ntimout: 1s"},
		`config.yaml:1: timeout: "5" is not a valid duration`: {file: "timeout: 5"},
		"nested too deeply":  {file: "tasks: {a: [1]}"},
		"config.yaml: yaml:": {file: "timeout = 1s"},
		`HOLDFAST_MAX_PENDING: "many" is not a valid int`:       {env: "many"},
		`--tasks: "split" is not a valid NAME=N`:                {args: []string{"--tasks", "split"}},
		"the limit on pending messages is 0, and must be from ": {env: "0"},
	} {
		if _, _, err := load(t, c.file, map[string]string{"HOLDFAST_MAX_PENDING": c.env}, c.args...); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
