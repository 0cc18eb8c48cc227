package main

import (
	"fmt"
	"slices"
)

// A share counts how many of some cases passed a test.
type share struct{ some, all int }

func (s *share) count(passed bool) {
	if s.all++; passed {
		s.some++
	}
}

func (s share) String() string {
	if s.all == 0 {
		return "-"
	}
	return fmt.Sprintf("%d of %d", s.some, s.all)
}

type score struct {
	failing    share // of the servers that have no line labelled a flaw
	precision  share // of the alarms about commands in servers
	labelled   share // of the lines labelled a flaw, those found
	advisories share
	fixed      share // of the advisories found, those whose fixed version has no alarm of the kind
	unlabelled []line
	notes      []string
}

const heading = "| Tool | Clean servers that fail | Alarms that are flaws | Labelled flaws found | Advisories found | Quiet once fixed |\n|-|-|-|-|-|-|\n"

func (s score) row(name string) string {
	return fmt.Sprintf("| %s | %s | %s | %s | %s | %s |\n", name, s.failing, s.precision, s.labelled, s.advisories, s.fixed)
}

// score leaves out the releases that found has no entry for.
func (c corpus) score(found map[release][]alarm) (s score) {
	for _, server := range c.servers {
		if alarms, ran := found[server]; ran {
			s.addServer(server, alarms, c.isFlaw)
		}
	}
	for _, a := range c.advisories {
		alarms, ran := found[a.affected]
		if !ran {
			continue
		}
		isFound := slices.ContainsFunc(alarms, func(other alarm) bool { return other.kind == a.kind && slices.Contains(a.places, other.place) })
		if s.advisories.count(isFound); !isFound {
			s.notes = append(s.notes, "missed "+a.id)
		} else if a.fixed.version != "" {
			s.fixed.count(!slices.ContainsFunc(found[a.fixed], func(other alarm) bool { return other.kind == a.kind }))
		}
	}
	return s
}

func (s *score) addServer(server release, alarms []alarm, isFlaw map[line]bool) {
	isClean, fails := true, false
	for l, flawed := range isFlaw {
		if flawed && l.release == server.String() {
			isClean = false
			s.labelled.count(slices.Contains(alarms, alarm{command, l.place}))
		}
	}
	for _, a := range alarms {
		if a.kind != command {
			continue
		}
		l := line{server.String(), a.place}
		flawed, known := isFlaw[l]
		if fails = true; !known {
			s.unlabelled = append(s.unlabelled, l)
		}
		s.precision.count(flawed)
	}
	if isClean {
		if s.failing.count(fails); fails {
			s.notes = append(s.notes, "failed "+server.String())
		}
	}
}
