// Package docs_test checks the manual.
package docs_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestLinksLeadSomewhere(t *testing.T) {
	project := os.DirFS("../..")
	pages := readPages(t, project)
	if len(pages["README.md"].links) == 0 {
		t.Fatal("found no links in README.md")
	}
	for _, fault := range brokenLinks(project, pages) {
		t.Error(fault)
	}
}

func TestBrokenLinksAreCaught(t *testing.T) {
	target := strings.Join([]string{
		"# The `run --stage` flag, _really_?", "## Twice", "## Twice", "### [`audit_source`](a.md) & Größe ##",
		"Underlined", "---", "```sh", "# comment", "```", `<a name="by-hand"></a>`,
	}, "\n")
	for _, c := range []struct{ text, fault string }{
		{"[a](b.md) [b](../README.md) [c](/docs/b.md) [d](../docs/) ![e](a%20b.svg 'title') [f](<a b.svg>)", ""},
		{"[a](b.md#the-run---stage-flag-really) [b](b.md#twice-1) [c](b.md#audit_source--größe)", ""},
		{"# Here\n[a](#here) [b](b.md#underlined) [c](b.md#by-hand) [d](../main.go#L1)", ""},
		{"[a](https://example.com/gone#x) [b](mailto:a@example.com)", ""},
		{"`[a](gone.md)` ``a ` [b](gone.md)`` <!-- [c](gone.md) -->\n````\n```\n[d](gone.md)\n````", ""},

		{"\n[a](gone.md)", "docs/a.md:2: gone.md: no such file"},
		{"```\ncode\n```\n| [`a`](B.md) |", "docs/a.md:4: B.md: no such file"},
		{"[two\nlines](gone.md)", "docs/a.md:2: gone.md: no such file"},
		{"![a](gone.svg)", "docs/a.md:1: gone.svg: no such file"},
		{"[a]: gone.md", "docs/a.md:1: gone.md: no such file"},
		{`<img src="gone.svg">`, "docs/a.md:1: gone.svg: no such file"},
		{"[a](../../README.md)", "docs/a.md:1: ../../README.md: no such file"},
		{"[a](#twice)", "docs/a.md:1: #twice: no such heading"},
		{"[a](b.md#twice-2)", "docs/a.md:1: b.md#twice-2: no such heading"},
		{"[a](b.md#comment)", "docs/a.md:1: b.md#comment: no such heading"},
	} {
		project := fstest.MapFS{
			"README.md": {}, "main.go": {}, "docs/a b.svg": {},
			"docs/a.md": {Data: []byte(c.text)}, "docs/b.md": {Data: []byte(target)},
		}
		for _, skipped := range []string{".cache", "test/node_modules", "test/testdata"} {
			project[skipped+"/c.md"] = &fstest.MapFile{Data: []byte("[a](gone.md)")}
		}
		if got := strings.Join(brokenLinks(project, readPages(t, project)), "\n"); got != c.fault {
			t.Errorf("%q: got %q, want %q", c.text, got, c.fault)
		}
	}
}

// readPages returns the project's own Markdown files, by path.
func readPages(t *testing.T, project fs.FS) map[string]page {
	t.Helper()
	pages := map[string]page{}
	err := fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
		switch base := path.Base(name); {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (base[0] == '.' || base == "node_modules" || base == "testdata"):
			return fs.SkipDir
		case entry.IsDir() || path.Ext(name) != ".md":
			return nil
		}
		text, err := fs.ReadFile(project, name)
		pages[name] = parse(string(text))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return pages
}

func brokenLinks(project fs.FS, pages map[string]page) (faults []string) {
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		for _, l := range pages[name].links {
			if err := follow(project, pages, name, l.target); err != nil {
				faults = append(faults, fmt.Sprintf("%s:%d: %s: %v", name, l.line, l.target, err))
			}
		}
	}
	return faults
}

// follow passes a link that leaves the project's host, since that needs a network.
func follow(project fs.FS, pages map[string]page, from, target string) error {
	address, err := url.Parse(target)
	if err != nil || address.Scheme != "" || address.Host != "" {
		return err
	}
	name := from
	if path.IsAbs(address.Path) {
		name = path.Join(".", address.Path)
	} else if address.Path != "" {
		name = path.Join(path.Dir(from), address.Path)
	}
	if _, err := fs.Stat(project, name); err != nil {
		return errors.New("no such file")
	}
	if to, isPage := pages[name]; isPage && address.Fragment != "" && !to.anchors[address.Fragment] {
		return errors.New("no such heading")
	}
	return nil
}
