package view

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func interpretersIn(file string) []string {
	return interpreters(file, func(offset uint64) string { return file[min(offset, uint64(len(file))):] })
}

func TestInterpreters(t *testing.T) {
	for head, want := range map[string][]string{
		"#! /bin/sh -e\nx":                      {"/bin/sh"},
		"#!/usr/bin/env -S A=1 node --flag\n":   {"/usr/bin/env", "node"},
		"#!/bin/sh\r\n":                         {"/bin/sh\r"},
		"#!\n":                                  nil,
		"\x7fELF\x02" + strings.Repeat("x", 99): nil,
	} {
		if got := interpretersIn(head); !slices.Equal(got, want) {
			t.Errorf("%q: %q", head, got)
		}
	}
}

func FuzzInterpreters(f *testing.F) {
	f.Add("#!/usr/bin/env python3\n")
	f.Add(newResolver("").head("/usr/bin/env", 1024))
	f.Fuzz(func(t *testing.T, head string) {
		for _, name := range interpretersIn(head) {
			if name == "" || !strings.Contains(head, name) {
				t.Errorf("%q", name)
			}
		}
	})
}

func TestResolveAgreesWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	dir := t.TempDir()
	randomPath := func() string {
		parts := make([]string, 1+random.IntN(4))
		for i := range parts {
			parts[i] = []string{"a", "a", "l", "m", "..", ".", "file"}[random.IntN(7)]
		}
		return strings.Join(parts, "/")
	}
	for _, sub := range []string{"", "/a", "/a/a"} {
		_ = os.MkdirAll(dir+sub, 0o755)
		_ = os.WriteFile(dir+sub+"/file", nil, 0o644)
		_ = os.Symlink(randomPath(), dir+sub+"/l")
		_ = os.Symlink(dir+"/a", dir+sub+"/m")
	}
	for range 500 {
		name := strings.TrimRight(randomPath(), "/.") // "file/." is no different here
		want, wantErr := filepath.EvalSymlinks(dir + "/" + name)
		got, err := newResolver("/").resolve(dir + "/" + name)
		if (err == nil) != (wantErr == nil) || err == nil && got.path != want {
			t.Errorf("%s: %q, %v; want %q, %v", name, got.path, err, want, wantErr)
		}
	}
}
