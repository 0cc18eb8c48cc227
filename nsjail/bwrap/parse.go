package bwrap

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// maxArguments counts those of the command line and of every --args.
const maxArguments = 9000

// unset is a number that no option has given.
const unset = -1

// These end parsing without being the caller's mistake.
var (
	errHelp      = errors.New("--help")
	errVersion   = errors.New("--version")
	errNoCommand = errors.New("no command")
)

// A request is a command line. What needs no second thought goes straight into
// the plan.
type request struct {
	plan plan.Bwrap

	levelPrefix                     bool
	namespaces, namespacesIfAble    uint64
	uid, gid                        int
	infoFD, statusFD, usernsBlockFD int
	usernsFD, seccompFD             int
	addedSeccompFDs                 []int
	asPid1, mountsDev               bool
	argv0, dir                      *string

	// What the options so far have said about the next.
	mode, size int
	layers     []plan.Option

	options   []option
	given     []string // those of the options that count only once
	arguments int
	inFile    bool
	// readFD returns a descriptor's content, up to its end.
	readFD func(fd int) ([]byte, error)
	warn   func(text string)
}

func newRequest(env []string, capabilities uint64) *request {
	r := &request{
		uid: unset, gid: unset, mode: unset, size: unset,
		infoFD: plan.NoFD, statusFD: plan.NoFD, usernsBlockFD: plan.NoFD, usernsFD: plan.NoFD, seccompFD: plan.NoFD,
		plan: plan.Bwrap{Env: env, Capabilities: capabilities, BlockFD: plan.NoFD, SyncFD: plan.NoFD, InnerNamespaceFD: plan.NoFD},
	}
	r.options = r.allOptions()
	return r
}

func (r *request) parse(args []string) error {
	command, err := r.parseOptions(args)
	if err != nil {
		return err
	}
	if len(command) == 0 {
		return errNoCommand
	}
	r.plan.Program, r.plan.Args = command[0], slices.Clone(command)
	if r.argv0 != nil {
		r.plan.Args[0] = *r.argv0
	}
	return nil
}

// parseOptions returns what follows the options.
func (r *request) parseOptions(args []string) ([]string, error) {
	if r.arguments += len(args); r.arguments > maxArguments {
		return nil, fmt.Errorf("more than %d arguments", maxArguments)
	}
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		name := args[0]
		args = args[1:]
		if name == "--" {
			break
		}
		i := slices.IndexFunc(r.options, func(o option) bool { return o.name == name })
		if i < 0 {
			return nil, fmt.Errorf("unknown option %s; --help lists them", name)
		}
		o := r.options[i]
		count := len(strings.Fields(o.operands))
		if len(args) < count {
			return nil, fmt.Errorf("%s takes %s", name, o.operands)
		}
		if err := r.apply(o, args[:count]); err != nil {
			return nil, err
		}
		args = args[count:]
	}
	return args, r.checkLayersUsed()
}

func (r *request) apply(o option, operands []string) error {
	if o.once {
		if slices.Contains(r.given, o.name) {
			r.warn("only the last " + o.name + " counts")
		}
		r.given = append(r.given, o.name)
	}
	if err := o.apply(operands); err != nil {
		return fmt.Errorf("%s: %w", o.name, err)
	}
	if o.name != "--perms" && o.name != "--size" {
		if r.mode != unset {
			return errors.New("--perms must come just before --dir, --tmpfs, --file, --bind-data or --ro-bind-data")
		}
		if r.size != unset {
			return errors.New("--size must come just before --tmpfs")
		}
	}
	if o.name != "--overlay-src" {
		return r.checkLayersUsed()
	}
	return nil
}

func (r *request) checkLayersUsed() error {
	if len(r.layers) > 0 {
		return errors.New("--overlay-src must come just before another, or --overlay, --tmp-overlay or --ro-overlay")
	}
	return nil
}

// parseFile takes the options from a descriptor, and passes over what follows them.
func (r *request) parseFile(operands []string) error {
	if r.inFile {
		return errors.New("cannot be used within --args")
	}
	fd, err := parseNumber(operands[0], 10, 31)
	if err != nil {
		return err
	}
	data, err := r.readFD(fd)
	if err != nil {
		return err
	}
	r.plan.SpentFDs = append(r.plan.SpentFDs, fd)
	args := strings.SplitN(string(data), "\x00", maxArguments+2)
	if last := len(args) - 1; args[last] == "" {
		args = args[:last]
	}
	r.inFile = true
	_, err = r.parseOptions(args)
	r.inFile = false
	return err
}

// parseNumber allows what strtol(3) does before the digits.
func parseNumber(text string, base, bits int) (int, error) {
	number, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimLeft(text, " \t\n\v\f\r"), "+"), base, bits)
	if err != nil {
		return 0, fmt.Errorf("%q is not a number from 0 to %s", text, strconv.FormatUint(1<<bits-1, base))
	}
	return int(number), nil
}
