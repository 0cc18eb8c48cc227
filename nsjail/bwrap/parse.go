package bwrap

import (
	"errors"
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
	plan     plan.Plan
	handover plan.Handover

	levelPrefix                     bool
	namespaces, namespacesIfAble    uint64
	uid, gid                        int
	infoFD, statusFD, usernsBlockFD int
	usernsFD, seccompFD             int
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
		handover: plan.Handover{
			Env: env, Capabilities: capabilities,
			BlockFD: plan.NoFD, SyncFD: plan.NoFD, InnerNamespaceFD: plan.NoFD, PIDNamespaceFD: plan.NoFD,
		},
	}
	r.plan.Namespaces, r.plan.Handover, r.options = true, &r.handover, r.allOptions()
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
	r.handover.Program, r.handover.Args = command[0], slices.Clone(command)
	if r.argv0 != nil {
		r.handover.Args[0] = *r.argv0
	}
	return nil
}

// parseOptions returns what follows the options.
func (r *request) parseOptions(args []string) ([]string, error) {
	if r.arguments += len(args); r.arguments > maxArguments {
		return nil, complain("Exceeded maximum number of arguments %d", maxArguments)
	}
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		name := args[0]
		args = args[1:]
		if name == "--" {
			break
		}
		// For bubblewrap's own tests. Links are followed in the same way on any kernel.
		if value, isDebug := strings.CutPrefix(name, "--debug-opt="); isDebug && value == "force-openat-fallback" {
			continue
		} else if isDebug {
			return nil, complain("Unknown --debug-opt value: %s", value)
		}
		i := slices.IndexFunc(r.options, func(o option) bool { return o.name == name })
		if i < 0 {
			return nil, complain("Unknown option %s", name)
		}
		o := r.options[i]
		count := len(strings.Fields(o.operands))
		if len(args) < count {
			return nil, errTooFew(name, count)
		}
		if err := r.apply(o, args[:count]); err != nil {
			return nil, err
		}
		args = args[count:]
	}
	return args, r.checkLayersUsed()
}

const errLayerUnused = complaint("--overlay-src must be followed by another --overlay-src or one of --overlay, --tmp-overlay, or --ro-overlay")

func errTooFew(name string, count int) error {
	switch name {
	case "--overlay-src":
		return errLayerUnused
	case "--argv0", "--chdir", "--remount-ro":
		return complain("%s takes one argument", name)
	case "--ro-bind-fd":
		name = "--bind-fd"
	}
	return complain("%s takes %s", name, []string{"an argument", "two arguments", "three arguments"}[count-1])
}

func (r *request) apply(o option, operands []string) error {
	if o.once {
		if slices.Contains(r.given, o.name) {
			r.warn("Only the last " + o.name + " option will take effect")
		}
		r.given = append(r.given, o.name)
	}
	if err := o.apply(operands); err != nil {
		return err
	}
	if o.name != "--perms" && o.name != "--size" {
		if r.mode != unset {
			return complaint("--perms must be followed by an option that creates a file")
		}
		if r.size != unset {
			return complaint("--size must be followed by --tmpfs")
		}
	}
	if o.name != "--overlay-src" {
		return r.checkLayersUsed()
	}
	return nil
}

func (r *request) checkLayersUsed() error {
	if len(r.layers) > 0 {
		return errLayerUnused
	}
	return nil
}

// parseFile takes the options from a descriptor, and passes over what follows them.
func (r *request) parseFile(operands []string) error {
	if r.inFile {
		return complaint("--args not supported in arguments file")
	}
	fd, err := parseID("fd", operands[0])
	if err != nil {
		return err
	}
	data, err := r.spend(fd)
	if err != nil {
		return because(err, "Can't read --args data")
	}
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
func parseNumber(text string, base, bits int) (int, bool) {
	number, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimLeft(text, " \t\n\v\f\r"), "+"), base, bits)
	return int(number), err == nil
}

func parseID(kind, text string) (int, error) {
	if number, valid := parseNumber(text, 10, 31); valid {
		return number, nil
	}
	return 0, complain("Invalid %s: %s", kind, text)
}
