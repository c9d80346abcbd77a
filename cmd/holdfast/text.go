package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/holdfast/holdfast/internal/status"
)

const briefRunes = 70

func newTable(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

// row prints cells, which may hold anything that a user has sent.
func row(w io.Writer, cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = safe(fmt.Sprint(cell))
	}
	fmt.Fprintln(w, strings.Join(texts, "\t"))
}

// safe escapes what a terminal would act on.
func safe(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// brief returns the start of a text's first line.
func brief(text string) string {
	line, _, cut := strings.Cut(text, "\n")
	if runes := []rune(line); cut || len(runes) > briefRunes {
		return string(runes[:min(len(runes), briefRunes)]) + "…"
	}
	return line
}

func when(t time.Time) string { return t.Local().Format("2006-01-02 15:04:05.000") }

// seconds shows a time with about two digits.
func seconds(s float64) string {
	d, unit := time.Duration(s*float64(time.Second)), time.Duration(1)
	for unit*100 <= d {
		unit *= 10
	}
	return d.Round(unit).String()
}

func describe(f status.Failure) string {
	text := fmt.Sprintf("%s at %s, task %d", f.Cause, f.Component, f.Task)
	if f.Age > 0 {
		text += ", after " + seconds(f.Age)
	}
	if f.Error != "" {
		text += ": " + f.Error
	}
	return text
}
