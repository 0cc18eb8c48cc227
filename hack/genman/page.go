package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/version"
)

// A page is cobra's help, split at its headings.
type page struct {
	name, summary string
	sections      map[string][]string
}

// An item is a flag or a subcommand, with its description.
type item struct{ term, text string }

func parseHelp(name, summary, help string) page {
	titles := map[string]string{
		"Usage:": "SYNOPSIS", "Examples:": "EXAMPLES", "Available Commands:": "COMMANDS",
		"Flags:": "OPTIONS", "Global Flags:": "OPTIONS", "Aliases:": "ALIASES",
	}
	p := page{name, summary, map[string][]string{}}
	title := "DESCRIPTION"
	for line := range strings.SplitSeq(help, "\n") {
		if next, ok := titles[line]; ok {
			title = next
		} else if !strings.HasSuffix(line, "for more information about a command.") {
			p.sections[title] = append(p.sections[title], line)
		}
	}
	if summary == "" {
		paragraph, _, _ := strings.Cut(help, "\n\n")
		p.summary, _, _ = strings.Cut(strings.Join(strings.Fields(paragraph), " ")+" ", ". ")
	}
	return p
}

func (p page) items(title string) []item {
	var items []item
	for _, line := range p.sections[title] {
		term, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if title == "OPTIONS" {
			term, text, _ = strings.Cut(strings.TrimSpace(line), "  ")
		}
		if title == "OPTIONS" && !strings.HasPrefix(term, "-") && len(items) > 0 {
			items[len(items)-1].text += " " + strings.TrimSpace(line)
		} else if term != "" {
			items = append(items, item{term, strings.TrimSpace(text)})
		}
	}
	return items
}

// subcommands leaves out those that cobra adds.
func (p page) subcommands() []item {
	return slices.DeleteFunc(p.items("COMMANDS"), func(i item) bool { return i.term == "help" || i.term == "completion" })
}

func (p page) roff() string {
	var out strings.Builder
	fmt.Fprintf(&out, ".TH %s 1 \"\" \"spawnguard %s\"\n.ad l\n.nh\n.SH NAME\n%s \\- %s\n",
		strings.ToUpper(p.name), version.Number, p.name, escape(strings.TrimSpace(p.summary)))
	for _, title := range []string{"SYNOPSIS", "DESCRIPTION", "ALIASES", "COMMANDS", "OPTIONS", "EXAMPLES"} {
		text := strings.Trim(strings.Join(p.sections[title], "\n"), "\n")
		if text == "" {
			continue
		}
		fmt.Fprintf(&out, ".SH %s\n", title)
		if title != "COMMANDS" && title != "OPTIONS" {
			fmt.Fprintf(&out, ".nf\n%s\n.fi\n", escape(text))
			continue
		}
		for _, i := range p.items(title) {
			fmt.Fprintf(&out, ".TP\n\\fB%s\\fR\n%s\n", escape(i.term), escape(strings.TrimSpace(i.text)))
		}
	}
	related := []string{"spawnguard"}
	for _, sub := range p.subcommands() {
		related = append(related, p.name+"-"+sub.term)
	}
	related = slices.DeleteFunc(related, func(name string) bool { return name == p.name })
	fmt.Fprintf(&out, ".SH SEE ALSO\n%s(1)\n", escape(strings.Join(related, "(1), ")))
	return out.String()
}

// escape keeps text from being read as requests, and quotes and hyphens as typed.
func escape(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n", "\n\\&").Replace(text)
}
