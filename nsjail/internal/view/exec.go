package view

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// limitExec applies the exec allowlist. Landlock alone is not enough, as the
// dynamic loader will run any file that it can map. So program directories and
// all that was named or is writable become noexec, and what is allowed is
// mounted back on top. Library directories have to stay executable.
func (v *View) limitExec(request *Request) error {
	v.limitsExec = true
	for _, grant := range v.grants {
		grant.noExec = grant.Origin != Default || grant.Access != ReadOnly || hostpath.Within(v.Dir, grant.Path)
	}
	for _, name := range libraryDirectories {
		if dir, err := v.files.resolve(name); err == nil && v.At(dir.path).Access == ReadOnly && v.At(dir.path).noExec {
			v.subdivide(dir).noExec = false // someone named / or /usr
		}
	}
	for _, name := range slices.Concat(programDirectories, request.SearchPath) {
		if dir, err := v.files.resolveIn("", name); err == nil && v.At(dir.path).Access.shared() {
			v.subdivide(dir).noExec = true
		}
	}

	if program, err := v.files.resolveIn(v.Dir, request.Program); err == nil && program.isRegular() {
		v.allowProgram(program, request.SearchPath)
	}
	for _, name := range request.AllowExec {
		file, err := v.findProgram(name, request.SearchPath)
		switch {
		case err != nil && request.SkipUninstalled:
		case err != nil:
			return fmt.Errorf("allowed program %q: %w", name, err)
		case file.isDir():
			v.allowDirectory(file)
		default:
			if v.steeredBy(file) == "" {
				v.offerResolved(file, ReadOnly)
			}
			v.allowProgram(file, request.SearchPath)
		}
	}
	return nil
}

// subdivide gives a path a grant of its own, equal to the one that governs it.
func (v *View) subdivide(file resolved) *Grant {
	grant := v.At(file.path)
	if grant.Path != file.path {
		grant.Path, grant.isDir, grant.disowned, grant.copied = file.path, file.isDir(), false, 0
	}
	v.grants[file.path] = &grant
	return &grant
}

func (v *View) findProgram(name string, searchPath []string) (resolved, error) {
	if strings.Contains(name, "/") {
		return v.files.resolve(name)
	}
	for _, dir := range searchPath {
		file, err := v.files.resolveIn("", dir+"/"+name)
		if err == nil && file.isRegular() && file.mode&0o111 != 0 {
			return file, nil
		}
	}
	return resolved{}, errors.New("not found on PATH")
}

func (v *View) allowDirectory(dir resolved) {
	switch around := v.At(dir.path); {
	case around.Access.shared():
		v.subdivide(dir)
	case around.Access != Private || around.Path != dir.path:
		return
	}
	for _, grant := range v.grants {
		// Sharing something below the private /tmp does not make it part of it.
		if grant.Path == dir.path || hostpath.Within(grant.Path, dir.path) && v.grants[dir.path].Access != Private {
			grant.noExec, grant.allowed = false, true
		}
	}
}

func (v *View) allowProgram(file resolved, searchPath []string) {
	around := v.At(file.path)
	if !around.Access.shared() || around.allowed && around.Path == file.path {
		return
	}
	grant := v.subdivide(file)
	if !around.allowed && around.Access == Writable {
		// Or another program could be copied over it.
		grant.Access, grant.Origin = ReadOnly, Protected
	}
	grant.noExec, grant.allowed = false, true
	for _, name := range v.files.interpreters(file.path) {
		if interpreter, err := v.findProgram(name, searchPath); err == nil && interpreter.isRegular() {
			v.allowProgram(interpreter, searchPath)
		}
	}
}

// Interpreters returns what else has to be executed to run a file.
func Interpreters(name string) []string {
	files := newResolver("")
	file, err := files.resolve(name)
	if err != nil {
		return nil
	}
	return files.interpreters(file.path)
}

func (r *resolver) interpreters(name string) []string {
	const page = 4096
	head := r.head(name, page)
	return interpreters(head, func(offset uint64) string {
		if offset < page/2 {
			return head[min(int(offset), len(head)):]
		}
		return r.part(name, int64(offset), page) // as in a file that patchelf or BOLT has rewritten
	})
}

// interpreters reads a script's first line, with the program that env is to
// find, or an ELF file's dynamic loader.
func interpreters(head string, from func(offset uint64) string) []string {
	line, isScript := strings.CutPrefix(head, "#!")
	if !isScript {
		if loader := elfLoader([]byte(head), from); strings.HasPrefix(path.Base(loader), "ld") {
			return []string{loader}
		}
		return nil
	}
	line, _, _ = strings.Cut(line, "\n")
	// A carriage return is part of the name, for the kernel too.
	words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	if len(words) > 0 && path.Base(words[0]) == "env" {
		for _, word := range words[1:] {
			if word[0] != '-' && !strings.Contains(word, "=") {
				return []string{words[0], word}
			}
		}
	}
	return words[:min(len(words), 1)]
}

// elfLoader returns the PT_INTERP of a 64-bit ELF file.
// Package debug/elf would read the section table of every allowed program.
func elfLoader(head []byte, from func(offset uint64) string) string {
	const headerSize, segmentSize, interpreterSegment = 64, 56, 3
	if len(head) < headerSize || string(head[:5]) != "\x7fELF\x02" {
		return ""
	}
	order := binary.NativeEndian
	segments := []byte(from(order.Uint64(head[32:])))
	for count := order.Uint16(head[56:]); count > 0 && len(segments) >= segmentSize; count-- {
		if order.Uint32(segments) == interpreterSegment {
			loader, _, _ := strings.Cut(from(order.Uint64(segments[8:])), "\x00")
			return loader
		}
		segments = segments[segmentSize:]
	}
	return ""
}

// MayExecute reports whether the exec allowlist, if any, admits a file.
func (v *View) MayExecute(name string) bool { return !v.limitsExec || v.At(name).allowed }
