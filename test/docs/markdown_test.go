package docs_test

import (
	"html"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// A page is what a Markdown file links to, and the anchors that it offers.
type page struct {
	links   []link
	anchors map[string]bool
}

type link struct {
	line   int
	target string
}

const destination = `<[^<>\n]*>|(?:[^\s()]|\([^\s()]*\))+`

var (
	fence      = regexp.MustCompile("^[ \t>]*(?:(```+)([^`]*)|(~~~+)(.*))$")
	comment    = regexp.MustCompile(`(?s)<!--.*?-->`)
	backticks  = regexp.MustCompile("`+")
	heading    = regexp.MustCompile(`(?m)^ {0,3}#{1,6}[ \t]+(.*?)(?:[ \t]+#+)?[ \t]*$|^(\S.*)\n(?:=+|-+)[ \t]*$`)
	htmlAnchor = regexp.MustCompile(`<[a-z][^<>]*\s(?:id|name)="([^"]+)"`)
	// markup is what a heading's text loses: links' targets, tags and _emphasis_.
	markup = regexp.MustCompile(`\]\([^)]*\)|</?[a-z][^<>]*>|\b_+|_+\b`)
	// The forms of a link: inline or an image, a reference's definition, and HTML.
	linkForms = []*regexp.Regexp{
		regexp.MustCompile(`\]\(\s*(` + destination + `)(?:\s+(?:"[^"]*"|'[^']*'))?\s*\)`),
		regexp.MustCompile(`(?m)^ {0,3}\[[^\]^]+\]:[ \t]*(` + destination + `)`),
		regexp.MustCompile(`<[a-z][^<>]*\s(?:href|src)="([^"]+)"`),
	}
)

func parse(text string) page {
	text = blankFences(strings.ReplaceAll(text, "\r\n", "\n"))
	prose := comment.ReplaceAllStringFunc(blankSpans(text), blank)
	p := page{anchors: map[string]bool{}}
	for _, at := range heading.FindAllStringSubmatchIndex(prose, -1) {
		start, end := max(at[2], at[4]), max(at[3], at[5])
		title := []byte(text[start:end])
		for _, found := range markup.FindAllStringIndex(prose[start:end], -1) {
			copy(title[found[0]:], strings.Repeat("*", found[1]-found[0]))
		}
		base := slug(string(title))
		anchor := base
		for repeat := 1; p.anchors[anchor]; repeat++ {
			anchor = base + "-" + strconv.Itoa(repeat)
		}
		p.anchors[anchor] = true
	}
	for _, found := range htmlAnchor.FindAllStringSubmatch(prose, -1) {
		p.anchors[found[1]] = true
	}
	for _, form := range linkForms {
		for _, at := range form.FindAllStringSubmatchIndex(prose, -1) {
			p.links = append(p.links, link{1 + strings.Count(prose[:at[2]], "\n"), strings.Trim(prose[at[2]:at[3]], "<>")})
		}
	}
	return p
}

// slug is GitHub's anchor for a heading: in lower case, with a hyphen for each
// space, and with no punctuation but hyphens and underscores.
func slug(title string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == ' ' || r == '-':
			return '-'
		case unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit, unicode.Pc):
			return unicode.ToLower(r)
		}
		return -1
	}, html.UnescapeString(title))
}

// blank hides text from the patterns, and keeps its length and its lines.
func blank(text string) string {
	hidden := []byte(text)
	for i, b := range hidden {
		if b != '\n' {
			hidden[i] = '*'
		}
	}
	return string(hidden)
}

func blankFences(text string) string {
	lines := strings.Split(text, "\n")
	opening := ""
	for i, line := range lines {
		var marks, info string
		if found := fence.FindStringSubmatch(line); found != nil {
			marks, info = found[1]+found[3], found[2]+found[4]
		}
		if opening != "" || marks != "" {
			lines[i] = ""
		}
		if opening == "" {
			opening = marks
		} else if strings.HasPrefix(marks, opening) && strings.TrimSpace(info) == "" {
			opening = ""
		}
	}
	return strings.Join(lines, "\n")
}

// blankSpans hides inline code, which ends at the paragraph's next run of as many
// backticks.
func blankSpans(text string) string {
	paragraphs := strings.Split(text, "\n\n")
	for n, paragraph := range paragraphs {
		runs := backticks.FindAllStringIndex(paragraph, -1)
		for i := 0; i < len(runs); i++ {
			for j := i + 1; j < len(runs); j++ {
				if start, end := runs[i][0], runs[j][1]; runs[i][1]-start == end-runs[j][0] {
					paragraph, i = paragraph[:start]+blank(paragraph[start:end])+paragraph[end:], j
					break
				}
			}
		}
		paragraphs[n] = paragraph
	}
	return strings.Join(paragraphs, "\n\n")
}
