package javascript

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
)

// A respelling turns valid syntax that the grammars lack into syntax that they have,
// and leaves other code meaning what it did. It fills the pattern's group.
type respelling struct {
	pattern *regexp.Regexp
	fill    byte
}

const (
	name     = `[A-Za-z_$][\w$]*`
	reserved = `(?:break|case|catch|class|const|continue|debugger|delete|do|else|enum|export|extends|false|finally|for|function|if|import|in|` +
		`instanceof|new|null|return|super|switch|this|throw|true|try|typeof|var|void|while|with)`
	modifier = `(?:abstract|accessor|declare|override|readonly|namespace|module|satisfies|asserts|infer|keyof|unique|using|in|instanceof|symbol|string|number)`
)

var respellings = sync.OnceValue(func() []respelling {
	row := func(fill byte, pattern string) respelling { return respelling{regexp.MustCompile(pattern), fill} }
	return []respelling{
		row(' ', `(?m)(?:^|[<,/])[ \t]*(in +out|in|out) +`+name+`\s*(?:extends\b|[=,>])`), // <in out T>
		row('_', `\b(type|as) +(?:extends\b|= )`),
		row(' ', `\bexport\s+(type)\s*\*`),
		row(' ', `\bimport\s+(defer|source)\s+(?:\*|`+name+`\s+from\b)`),
		row(' ', `\bfrom\s*["'][^"'\n]*["'] *((?:with|assert) *\{[^{}]*\})`),
		row('_', `\bas\s+(`+reserved+`)\s*(?:[,}]|from\b)`),
		row('_', `[{,]\s*(`+reserved+`)\s+as\s+`+name+`\s*[,}]`),
		row('_', `(?m)(?:^|[{;,\[]|\b(?:public|private|protected|readonly|static) )[ \t]*(`+modifier+`)[?!]?[:.]`),
		row(' ', `\b(?:static|override) +(accessor) +[#\w$]`),
		row(' ', `\bfor *(?:await *)?\(((?:await +)?using) +`+name+` +of\b`),
		row('_', `\b(import\(["'][^"'\n]*["'](?:, *\{[^()\n]*\})?\))\.`), // as a type, unless it is a promise
		row('_', `\btypeof +(import\(["'][^"'\n]*["']\))`),
		row('_', `(\\[\\\x60])`), // in a template that is a type
		row('|', `[^&](&)[^&=]`), // in JSX text; as an operator, | is lowered alike
		row('|', `<\w(?:[^<>\n]*[^=])?>[^<>{}()\n]*(&&)[^<>{}()\n]*</`),
	}
})

// Respelled returns source, each byte in its place, in the form that the grammars
// are most likely to accept.
func Respelled(source string) string {
	text := []byte(source)
	for _, r := range respellings() {
		for from := 0; ; {
			match := r.pattern.FindSubmatchIndex(text[from:])
			if match == nil {
				break
			}
			start, end := from+match[2], from+match[3]
			if from = end; !isPromiseMethod(text[end:]) {
				fill(text[start:end], r.fill)
			}
		}
	}
	blankTagArguments(text)
	separateSignatures(text)
	return string(text)
}

func isPromiseMethod(text []byte) bool {
	return bytes.HasPrefix(text, []byte(".then")) || bytes.HasPrefix(text, []byte(".catch")) || bytes.HasPrefix(text, []byte(".finally"))
}

var genericSignature = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[ \t]*([ \t])<\s*(?:const +)?` + name + `(?:,| extends\b| = |>\()`)
})

// separateSignatures puts a semicolon before a generic call signature that starts a
// line. Without one, it is read as type arguments of the member before.
func separateSignatures(text []byte) {
	for _, match := range genericSignature().FindAllSubmatchIndex(text, -1) {
		before := withoutTrailingComments(text[:match[2]])
		if len(before) > 0 && !strings.ContainsRune("{(<,;=:?|&[", rune(before[len(before)-1])) && !bytes.HasSuffix(before, []byte("=>")) {
			text[match[2]] = ';'
		}
	}
}

func withoutTrailingComments(text []byte) []byte {
	for {
		text = bytes.TrimRight(text, " \t\r\n")
		line := text[bytes.LastIndexByte(text, '\n')+1:]
		switch {
		case bytes.HasPrefix(bytes.TrimSpace(line), []byte("//")):
			text = text[:len(text)-len(line)]
		case bytes.HasSuffix(text, []byte("*/")):
			text = text[:max(bytes.LastIndex(text, []byte("/**")), bytes.LastIndex(text, []byte("/* ")), 0)]
		default:
			return text
		}
	}
}

func fill(text []byte, with byte) {
	for i := range text {
		text[i] = with
	}
}

// blankTagArguments removes the type arguments of tagged templates, as in sql<Row>`…`.
func blankTagArguments(text []byte) {
	for start := 0; ; {
		end := bytes.Index(text[start:], []byte(">`"))
		if end < 0 {
			return
		}
		end += start
		for i, depth := end, 0; i > start && text[i] != '`' && text[i] != '$' && text[i] != '/'; i-- {
			if text[i] == '>' && text[i-1] != '=' {
				depth++
			} else if text[i] == '<' {
				depth--
			}
			if depth == 0 {
				fill(text[i:end+1], ' ')
				break
			}
		}
		start = end + 2
	}
}
