package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A release is one version of a published package.
type release struct{ registry, name, version string }

func (r release) String() string { return r.name + "@" + r.version }

// fetch returns the directory under cache that holds the release, and unpacks it
// there first if need be. Nothing in it is run, its install scripts included.
func (r release) fetch(cache string) (string, error) {
	dir := filepath.Join(cache, strings.ReplaceAll(r.String(), "/", "+"))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	scratch, err := os.MkdirTemp(cache, "fetching-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	download := map[string]func(string) (string, error){"npm": r.fromNPM, "go": r.fromGo, "conda": r.fromConda}[r.registry]
	if download == nil {
		return "", fmt.Errorf("%s: unknown registry %q", r, r.registry)
	}
	unpacked, err := download(scratch)
	if err != nil {
		return "", fmt.Errorf("%s: %w", r, err)
	}
	return dir, os.Rename(unpacked, dir)
}

func (r release) fromNPM(scratch string) (string, error) {
	archive, err := output(scratch, "npm", "pack", "--ignore-scripts", "--silent", r.String())
	if err == nil {
		_, err = output(scratch, "tar", "-xzf", string(bytes.TrimSpace(archive)), "--no-same-owner", "--one-top-level=unpacked", "--strip-components=1")
	}
	return filepath.Join(scratch, "unpacked"), err
}

func (r release) fromGo(scratch string) (string, error) {
	described, err := output(scratch, "go", "mod", "download", "-json", r.String())
	if err != nil {
		return "", err
	}
	var module struct{ Dir string }
	if err := json.Unmarshal(described, &module); err != nil {
		return "", err
	}
	unpacked := filepath.Join(scratch, "unpacked")
	return unpacked, os.CopyFS(unpacked, os.DirFS(module.Dir))
}

func (r release) fromConda(scratch string) (string, error) {
	_, err := output(scratch, "env", "CONDA_PKGS_DIRS="+scratch, "micromamba", "create", "--yes", "--prefix", filepath.Join(scratch, "unused"),
		"--channel", "conda-forge", "--download-only", "--no-deps", r.name+"=="+r.version)
	if err != nil {
		return "", err
	}
	found, err := output(scratch, "find", scratch, "-name", "site-packages", "-print", "-quit")
	return string(bytes.TrimSpace(found)), err
}

// output runs a command and returns what it prints, even beside an error.
func output(dir, program string, args ...string) ([]byte, error) {
	command := exec.Command(program, args...)
	command.Dir = dir
	printed, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %.500s", program, err, exit.Stderr)
	}
	return printed, err
}
