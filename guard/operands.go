package guard

import (
	"iter"
	"slices"
	"strings"
)

// An operand is a word of a command that may name a file.
type operand struct {
	word string
	// inFlag marks the value of --flag=VALUE or -fVALUE.
	inFlag bool
	// isEntry marks a name that is itself removed or read, be it a symlink's. That
	// is an act on its directory.
	isEntry bool
	// isCreated marks a file that is made if absent, even where a symlink leads.
	isCreated bool
}

// operands yields the words that may name files. It serves only to refuse early
// and readably: what a command can open is up to its mounts.
func operands(program string, args []string) iter.Seq[operand] {
	return func(yield func(operand) bool) {
		if takesOnlyText(program) {
			return
		}
		pattern := patternIndex(program, args)
		for i, arg := range args {
			found := operand{word: arg, isEntry: takesEntries(program) || program == "mv" && i < len(args)-1}
			switch {
			case i == pattern, i > 0 && takesText(program, args[i-1]):
				continue
			case strings.HasPrefix(arg, "--"):
				_, found.word, found.inFlag = strings.Cut(arg, "=")
			case strings.HasPrefix(arg, "-"):
				found = operand{word: arg[min(2, len(arg)):], inFlag: true}
			}
			if found.word != "" && !yield(found) {
				return
			}
		}
	}
}

func takesOnlyText(program string) bool {
	switch program {
	case "echo", "printf", "tr", "basename", "dirname", "seq", "expr", "yes":
		return true
	}
	return false
}

func isGrep(program string) bool {
	return program == "grep" || program == "egrep" || program == "fgrep" || program == "rg"
}

// takesText reports whether the word after flag is text, such as a delimiter.
func takesText(program, flag string) bool {
	switch program {
	case "cut", "paste":
		return flag == "-d"
	case "sort", "join":
		return flag == "-t"
	case "awk":
		return flag == "-F"
	case "git":
		return flag == "-m" || flag == "-e" || flag == "-S" || flag == "-G" || flag == "--grep"
	case "find":
		return flag == "-path" || flag == "-name" || flag == "-lname" || flag == "-exec" || flag == "-execdir"
	}
	return isGrep(program) && slices.Contains([]string{"-e", "--regexp", "-A", "-B", "-C", "-m"}, flag)
}

// patternIndex returns the index of the operand that is a pattern or a script,
// or -1.
func patternIndex(program string, args []string) int {
	if !isGrep(program) && program != "sed" && program != "awk" {
		return -1
	}
	first := -1
	for i, arg := range args {
		switch {
		case strings.HasPrefix(arg, "--regexp"), strings.HasPrefix(arg, "--file"), arg == "-e", strings.HasPrefix(arg, "-f"):
			if program == "sed" && arg == "-e" {
				return i + 1
			}
			return -1
		case first < 0 && !strings.HasPrefix(arg, "-") && (i == 0 || !takesText(program, args[i-1])):
			first = i
		}
	}
	return first
}

func takesEntries(program string) bool {
	return program == "rm" || program == "rmdir" || program == "unlink" || program == "readlink"
}
