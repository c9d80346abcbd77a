// Package docs has the tests of the manual.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var module = os.DirFS("..")

// files returns the text of the module's files that have an extension.
func files(t *testing.T, extension string) map[string]string {
	t.Helper()
	texts := map[string]string{}
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && name != "." && strings.HasPrefix(entry.Name(), ".") && entry.IsDir() {
			return fs.SkipDir
		}
		if err == nil && path.Ext(name) == extension {
			var text []byte
			text, err = fs.ReadFile(module, name)
			texts[name] = string(text)
		}
		return err
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("found %d files: %v", len(texts), err)
	}
	return texts
}

func squeezed(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestAllGoCodeIsTakenFromFilesThatAreCompiled(t *testing.T) {
	var compiled strings.Builder
	for _, code := range files(t, ".go") {
		compiled.WriteString(squeezed(code))
	}
	for name, page := range files(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page, -1) {
			if !strings.Contains(compiled.String(), squeezed(block[1])) {
				t.Errorf("%s has code that no Go file has:\n%s", name, block[1])
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for name, page := range pages {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(page, ""), -1) {
			target := name
			if link[1] != "" {
				target = path.Join(path.Dir(name), link[1])
			}
			_, err := fs.Stat(module, target)
			heading := regexp.MustCompile(`(?mi)^#+ ` + strings.ReplaceAll(link[2], "-", `\W+`) + `$`)
			if err != nil || link[2] != "" && !heading.MatchString(pages[target]) {
				t.Errorf("%s has the broken link %s", name, link[0])
			}
		}
	}
}
