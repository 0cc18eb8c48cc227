package workspace

import (
	"path"
	"slices"
	"strings"
)

var (
	// leadingWords come before a command, and are not its program.
	leadingWords = []string{"env", "exec", "command", "nice", "nohup", "time", "xargs", "if", "then", "else", "elif", "while", "until", "do", "{", "!"}
	interpreters = []string{"sh", "bash", "dash", "zsh", "ksh", "fish", "source", "python", "node", "deno", "bun", "perl", "ruby", "php", "lua", "pwsh"}
)

// programsOf returns the files that a command line in git's configuration starts:
// each program named by a path, and the script given to an interpreter. It does
// not follow what those go on to run.
func programsOf(line, home string) (files []string) {
	line = strings.TrimPrefix(line, "!")
	if !strings.ContainsAny(line, "/ \t") {
		return nil
	}
	// Some settings are one path, blanks and all, and never see a shell.
	if first, _, blanks := strings.Cut(line, " "); blanks && strings.Contains(first, "/") && !strings.ContainsAny(line, "$%\"';|&") {
		files = append(files, homeRelative(line, home))
	}
	// Git runs a command at the top of the work tree.
	for _, top := range [...]string{"$(git rev-parse --show-toplevel)", "`git rev-parse --show-toplevel`", "$(pwd)", "${PWD}", "$PWD"} {
		line = strings.ReplaceAll(line, top, ".")
	}
	line = strings.ReplaceAll(strings.ReplaceAll(line, "${HOME}", "~"), "$HOME", "~")
	for _, words := range simpleCommands(line) {
		files = append(files, programsAmong(words, home)...)
	}
	return files
}

func programsAmong(words []string, home string) (files []string) {
	interpreted := false
	for i, word := range words {
		switch base := strings.TrimRight(path.Base(word), "0123456789."); {
		case interpreted && (word == "-c" || word == "-ec") && i+1 < len(words):
			return append(files, programsOf(words[i+1], home)...)
		case interpreted && (word == "-m" || word == "-ne" || word == "-pe"):
			return files
		case word == "" || word[0] == '-' || strings.Contains(word, "="):
		case slices.Contains(leadingWords, base):
		case word == "." || slices.Contains(interpreters, base):
			if interpreted = true; strings.Contains(word, "/") {
				files = append(files, homeRelative(word, home))
			}
		case (interpreted || strings.Contains(word, "/")) && !strings.ContainsAny(word, "$%"):
			return append(files, homeRelative(word, home))
		default:
			return files
		}
	}
	return files
}

// simpleCommands splits a line into commands, and those into unquoted words.
func simpleCommands(line string) (commands [][]string) {
	var words []string
	var word []byte
	var quote byte
	for i := 0; i <= len(line); i++ {
		c := byte('\n')
		if i < len(line) {
			c = line[i]
		} else {
			quote = 0
		}
		switch {
		case c == '\\' && quote != '\'' && i+1 < len(line):
			i++
			word = append(word, line[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 || strings.IndexByte(" \t\n;&|()`", c) < 0:
			word = append(word, c)
		default:
			if len(word) > 0 {
				words, word = append(words, string(word)), nil
			}
			if c != ' ' && c != '\t' && len(words) > 0 {
				commands, words = append(commands, words), nil
			}
		}
	}
	return commands
}
