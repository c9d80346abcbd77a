// Package flink runs the Java programs in this folder on Flink 2.2.0, each in a MiniCluster of its own.
//
// It needs JDK 17. At its first use it installs Flink's jars from conda-forge, with micromamba.
// They and the compiled programs are kept in holdfast-peers, in the user's cache folder.
package flink

import (
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/testserver/redisserver"
)

const version = "2.2.0"

//go:embed *.java
var sources embed.FS

// Query times an auction query, and returns its result as a line of JSON.
func Query(ctx context.Context, name string, events int64) ([]byte, error) {
	if events < 4 || events%2 != 0 {
		return nil, fmt.Errorf("the two readers of Flink cannot share %d events: give an even number, of at least 4", events)
	}
	return run(ctx, nil, "-Xmx4g", "Auctions", name, fmt.Sprint(events))
}

// Endless times wordcount, chain or chain-unchained, and returns its result as a line of JSON. Only wordcount reads text.
func Endless(ctx context.Context, workload string, text []string, duration time.Duration) ([]byte, error) {
	return run(ctx, text, "-Xmx1g", "Endless", workload, fmt.Sprint(duration.Milliseconds()))
}

// run starts Java with some lines on its standard input, and returns its standard output.
func run(ctx context.Context, input []string, args ...string) ([]byte, error) {
	classPath, err := install(ctx)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "holdfast-flink-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	options := []string{"-XX:+UseParallelGC", "-Djava.io.tmpdir=" + scratch, "-cp", classPath}
	java := exec.CommandContext(ctx, "java", append(options, args...)...)
	java.Stdin = strings.NewReader(strings.Join(input, "\n"))
	return output(java)
}

// output runs a program, whose complaints are shown only if it fails.
func output(cmd *exec.Cmd) ([]byte, error) {
	var complaints strings.Builder
	cmd.Stderr = &complaints
	cmd.SysProcAttr = redisserver.DiesWithParent()
	result, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("the Flink peer needs JDK 17 and micromamba: %s: %w\n%s", cmd.Args[0], err, &complaints)
	}
	return result, nil
}

// install returns the class path of Flink and the programs.
func install(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "holdfast-peers")
	jars, err := installJars(ctx, filepath.Join(cache, "flink-"+version))
	if err != nil {
		return "", err
	}
	classes, err := compile(ctx, cache, jars)
	return classes + string(os.PathListSeparator) + jars, err
}

func installJars(ctx context.Context, prefix string) (classPath string, _ error) {
	lib := filepath.Join(prefix, "pyflink", "lib")
	jars := []string{filepath.Join(lib, "flink-dist-"+version+".jar")}
	if _, err := os.Stat(jars[0]); err != nil {
		_, err := output(exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", "--no-deps", "apache-flink-libraries="+version))
		if err != nil {
			return "", err
		}
	}
	for _, part := range []string{"table", "cep", "connector"} {
		more, err := filepath.Glob(filepath.Join(lib, "flink-"+part+"*.jar"))
		if err != nil {
			return "", err
		}
		jars = append(jars, more...)
	}
	return strings.Join(jars, string(os.PathListSeparator)), nil
}

// compile returns the folder of the classes, which is named after their sources.
func compile(ctx context.Context, cache, jars string) (classes string, _ error) {
	names, _ := fs.Glob(sources, "*.java") // the pattern is well-formed
	hash := sha256.New()
	for _, name := range names {
		source, _ := sources.ReadFile(name) // it has just been listed
		hash.Write(source)
	}
	classes = filepath.Join(cache, fmt.Sprintf("classes-%x", hash.Sum(nil)[:8]))
	if _, err := os.Stat(classes); err == nil {
		return classes, nil
	}
	draft, err := os.MkdirTemp(cache, "draft-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	if err := os.CopyFS(draft, sources); err != nil {
		return "", err
	}
	javac := exec.CommandContext(ctx, "javac", append([]string{"-proc:none", "-cp", jars, "-d", "."}, names...)...)
	javac.Dir = draft
	if _, err := output(javac); err != nil {
		return "", err
	}
	return classes, os.Rename(draft, classes)
}
