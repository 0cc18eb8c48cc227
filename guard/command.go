package guard

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/spawnguard/spawnguard/nsjail"
)

// A Command is one program with its arguments. No shell reads them.
type Command struct {
	// Join says how the command follows the one before it. The first has none.
	Join Operator
	// Rule names the registration or the policy's command that is to allow it.
	// Empty means the policy's command named Program.
	Rule    string
	Program string
	Args    []string
	// Redirects are opened inside the sandbox, in order.
	Redirects []nsjail.Redirect
}

// An Operator joins two commands, with the meaning it has in a shell.
type Operator string

// The operators.
const (
	Pipe Operator = "|"
	And  Operator = "&&"
	Or   Operator = "||"
	Then Operator = ";"
)

func (o Operator) valid() bool { return o == Pipe || o == And || o == Or || o == Then }

// ParseCommands reads words as a shell would after splitting and unquoting. A
// word that is exactly |, &&, || or ; joins commands; <, >, >>, 2> and 2>> take
// the next word as a file; 2>&1 joins the streams. Every other word, and the ;
// that ends an -exec of find, is an argument as it stands.
func ParseCommands(words []string) ([]Command, error) {
	var commands []Command
	var current Command
	var started, inFindExec bool
	for i := 0; i < len(words); i++ {
		word := words[i]
		redirect, isRedirect := parseRedirect(word)
		switch {
		case word == ";" && inFindExec:
			current.Args, inFindExec = append(current.Args, word), false
		case Operator(word).valid():
			if !started {
				return nil, refuse(BadRequest, "", "Unexpected shell operator: %s has no command before it", word)
			}
			commands = append(commands, current)
			current, started, inFindExec = Command{Join: Operator(word)}, false, false
		case isRedirect:
			if word != "2>&1" {
				if i++; i == len(words) || !isFileWord(words[i]) {
					return nil, refuse(BadRequest, "", "Unexpected shell operator: %s has no file name after it", word)
				}
				redirect.Path = words[i]
			}
			current.Redirects = append(current.Redirects, redirect)
		case !started:
			current.Program, started = word, true
		default:
			current.Args = append(current.Args, word)
			if filepath.Base(current.Program) == "find" {
				inFindExec = isFindExec(word) || inFindExec && !endsFindBatch(current.Args)
			}
		}
	}
	switch {
	case started:
		return append(commands, current), nil
	case len(current.Redirects) > 0:
		return nil, refuse(BadRequest, "", "a redirection needs a command")
	case current.Join == Then:
		return commands, nil
	case current.Join != "":
		return nil, refuse(BadRequest, "", "Unexpected shell operator: %s has no command after it", current.Join)
	}
	return nil, refuse(BadRequest, "", "No command provided")
}

func parseRedirect(word string) (nsjail.Redirect, bool) {
	const create = os.O_WRONLY | os.O_CREATE
	switch word {
	case "<":
		return nsjail.Redirect{FD: 0, Flag: os.O_RDONLY}, true
	case ">":
		return nsjail.Redirect{FD: 1, Flag: create | os.O_TRUNC}, true
	case ">>":
		return nsjail.Redirect{FD: 1, Flag: create | os.O_APPEND}, true
	case "2>":
		return nsjail.Redirect{FD: 2, Flag: create | os.O_TRUNC}, true
	case "2>>":
		return nsjail.Redirect{FD: 2, Flag: create | os.O_APPEND}, true
	case "2>&1":
		return nsjail.Redirect{FD: 2, CopyOf: 1}, true
	}
	return nsjail.Redirect{}, false
}

func isFileWord(word string) bool {
	_, isRedirect := parseRedirect(word)
	return word != "" && !isRedirect && !Operator(word).valid()
}

func isFindExec(word string) bool {
	return word == "-exec" || word == "-execdir" || word == "-ok" || word == "-okdir"
}

// pipelineLength counts the commands of the first pipeline in commands.
func pipelineLength(commands []Command) int {
	length := 1
	for length < len(commands) && commands[length].Join == Pipe {
		length++
	}
	return length
}

// words returns the arguments, followed by the redirections as a shell spells them.
func (c *Command) words() []string {
	return append(slices.Clip(c.Args), c.redirectWords()...)
}

func (c *Command) redirectWords() []string {
	var words []string
	for _, redirect := range c.Redirects {
		operator, usualFD := ">", 1
		if redirect.Path != "" && redirect.Flag&(os.O_WRONLY|os.O_RDWR) == 0 {
			operator, usualFD = "<", 0
		} else if redirect.Flag&os.O_APPEND != 0 {
			operator = ">>"
		}
		if redirect.FD != usualFD {
			operator = strconv.Itoa(redirect.FD) + operator
		}
		if redirect.Path == "" {
			words = append(words, operator+"&"+strconv.Itoa(redirect.CopyOf))
		} else {
			words = append(words, operator, redirect.Path)
		}
	}
	return words
}

func endsFindBatch(args []string) bool {
	return len(args) >= 2 && args[len(args)-2] == "{}" && args[len(args)-1] == "+"
}
