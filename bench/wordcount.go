package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
)

// wordcount loops over the lines of a text, and sends each word to one of two
// counters, by key. A line is complete when all its words have been counted.
func wordcount(s shape) (trial, error) { return wordcountOn(s, nil) }

// wordcount2 has one of the counters on a second worker.
func wordcount2(s shape) (trial, error) {
	s.joined = make(chan struct{})
	return wordcountOn(s, &partner{joined: s.joined})
}

func wordcountOn(s shape, second *partner) (trial, error) {
	lines, err := corpus()
	if err != nil {
		return trial{}, err
	}
	var tallies, theirs []map[string]*int64
	counters, store := 2, "memory"
	if second != nil {
		second.totals, second.theirs, counters, store = &tallies, &theirs, 1, "redis"
	}
	count := func(context.Context, *bolt.Task[bolt.None]) (bolt.Bolt[string, bolt.None], error) {
		tally := map[string]*int64{}
		tallies = append(tallies, tally)
		return bolt.Sink(func(_ context.Context, word string) error {
			n := tally[word]
			if n == nil {
				n = new(int64)
				tally[strings.Clone(word)] = n
			}
			*n++
			return nil
		}), nil
	}
	t := holdfast.New(topologyName)
	source, checkAcks := countAcks(looping(s, lines))
	words := holdfast.Bolt(holdfast.Spout(t, "lines", source), "split", bolt.Func(split), holdfast.Tasks(s.tasks))
	holdfast.Bolt(holdfast.ByKey(words, func(word string) string { return word }), "count", bolt.PerTask(count), holdfast.Tasks(counters))
	return trial{topology: t, store: store, partner: second, verify: func(n int64) error {
		return errors.Join(checkAcks(n), checkCounts(lines, n, append(tallies, theirs...)))
	}}, nil
}

// split emits the runs of bytes above the ASCII space.
func split(_ context.Context, line string, out *bolt.Out[string]) error {
	for i := 0; i < len(line); i++ {
		start := i
		for i < len(line) && line[i] > ' ' {
			i++
		}
		if i > start {
			out.Emit(line[start:i])
		}
	}
	return nil
}

// checkCounts compares the tallies with the first n lines of the looped text.
func checkCounts(lines []string, n int64, tallies []map[string]*int64) error {
	want, got := map[string]int64{}, map[string]int64{}
	for i, line := range lines[:min(n, int64(len(lines)))] {
		for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return r <= ' ' }) {
			want[word] += (n-int64(i)-1)/int64(len(lines)) + 1
		}
	}
	for _, tally := range tallies {
		if len(tally) < len(want)/4 {
			return errors.New("a counter has had far less than its share of the words")
		}
		for word, n := range tally {
			got[word] += *n
		}
	}
	if !maps.Equal(want, got) {
		return errors.New("the word counts do not add up")
	}
	return nil
}

// corpus returns the lines of the file that CORPUS names, or else of the King James Bible.
func corpus() ([]string, error) {
	var text []byte
	var err error
	if path := os.Getenv("CORPUS"); path != "" {
		text, err = os.ReadFile(path)
	} else {
		text, err = exec.Command("sh", "-c", "bible -f gen1:1-rev22:21 | cut -d' ' -f2-").Output()
	}
	if err == nil && strings.TrimSpace(string(text)) == "" {
		err = errors.New("it has no words")
	}
	if err != nil {
		return nil, fmt.Errorf("the text to count: %w (set CORPUS to a file, or install Debian's bible-kjv)", err)
	}
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n"), nil
}
