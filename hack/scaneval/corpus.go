package main

import (
	"embed"
	"encoding/csv"
	"fmt"
)

//go:embed *.tsv
var tables embed.FS

// An advisory is a flaw that was published.
type advisory struct {
	id, kind        string
	affected, fixed release // fixed has no version if there is none
}

// A corpus is one set of packages.
type corpus struct {
	servers    []release
	advisories []advisory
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
	advisories, err := readTable("advisories.tsv", 7)
	for _, row := range advisories {
		if row[0] != set {
			continue
		}
		a := advisory{id: row[5], kind: row[6], affected: release{row[1], row[2], row[3]}}
		if row[4] != "-" {
			a.fixed = release{row[1], row[2], row[4]}
		}
		c.advisories = append(c.advisories, a)
	}
	return c, err
}
