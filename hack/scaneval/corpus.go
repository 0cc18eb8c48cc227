package main

import (
	"embed"
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
)

//go:embed *.tsv
var tables embed.FS

// An advisory is a flaw that was published.
type advisory struct {
	id              string
	kind            kind
	places          []string // of the calls that the flaw is in
	affected, fixed release  // fixed has no version if there is none
}

// A corpus is one set of packages.
type corpus struct {
	servers    []release
	advisories []advisory
	isFlaw     map[line]bool
}

// A line is a file:line in a name@version.
type line struct{ release, place string }

func (c corpus) releases() []release {
	releases := slices.Clone(c.servers)
	for _, a := range c.advisories {
		if releases = append(releases, a.affected); a.fixed.version != "" {
			releases = append(releases, a.fixed)
		}
	}
	return releases
}

func readTable(name string, columns int) ([][]string, error) {
	file, err := tables.Open(name)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(file)
	reader.Comma, reader.Comment, reader.FieldsPerRecord, reader.LazyQuotes = '\t', '#', columns, true
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return rows, nil
}

func readCorpus(set string) (c corpus, err error) {
	servers, err := readTable("servers.tsv", 4)
	if err != nil {
		return c, err
	}
	for _, row := range servers {
		if row[0] == set {
			c.servers = append(c.servers, release{row[1], row[2], row[3]})
		}
	}
	if len(c.servers) == 0 {
		return c, fmt.Errorf("unknown set %q: use tuning or held-out", set)
	}
	labels, err := readTable("labels.tsv", 3)
	if err != nil {
		return c, err
	}
	c.isFlaw = map[line]bool{}
	for _, row := range labels {
		c.isFlaw[line{row[0], row[1]}] = row[2] == "flaw"
	}
	advisories, err := readTable("advisories.tsv", 8)
	for _, row := range advisories {
		if row[0] != set {
			continue
		}
		a := advisory{id: row[5], kind: kind(row[6]), places: strings.Fields(row[7]), affected: release{row[1], row[2], row[3]}}
		if row[4] != "-" {
			a.fixed = release{row[1], row[2], row[4]}
		}
		c.advisories = append(c.advisories, a)
	}
	return c, err
}
