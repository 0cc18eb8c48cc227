// Command scaneval measures spawnguard-scan on published MCP servers and advisories,
// beside eslint-plugin-security and gosec. It fetches them and never runs them. Run it
// from the top of the repository, after make and hack/deps.sh bench.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	set := flag.String("set", "tuning", "the packages to measure on: tuning or held-out")
	names := flag.String("tools", "spawnguard-scan", "which of spawnguard-scan, eslint and gosec to run, with commas")
	cache := flag.String("cache", "", "where packages are kept (default: in the user's cache)")
	scanner := flag.String("scanner", "bin/spawnguard-scan", "the scanner to measure")
	flag.Parse()
	log.SetFlags(0)
	if err := evaluate(*set, strings.Split(*names, ","), *cache, *scanner); err != nil {
		log.Fatal(err)
	}
}

func evaluate(set string, names []string, cache, scanner string) error {
	c, err := readCorpus(set)
	if err != nil {
		return err
	}
	if cache == "" {
		if cache, err = os.UserCacheDir(); err != nil {
			return err
		}
		cache = filepath.Join(cache, "spawnguard-scaneval")
	}
	if cache, err = filepath.Abs(cache); err != nil {
		return err
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return err
	}
	fmt.Print(heading)
	var unlabelled error
	for _, name := range names {
		t, err := toolNamed(name, scanner, cache)
		if err != nil {
			return err
		}
		found, err := t.runOn(c.releases(), cache)
		if err != nil {
			return err
		}
		s := c.score(found)
		fmt.Print(s.row(name))
		for _, note := range s.notes {
			log.Printf("%s: %s", name, note)
		}
		for _, line := range s.unlabelled {
			unlabelled = errors.Join(unlabelled, fmt.Errorf("labels.tsv lacks %s\t%s", line.release, line.place))
		}
	}
	return unlabelled
}
