package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
	"github.com/spawnguard/spawnguard/seccomp"
)

// runOptions are the flags of "spawnguard run".
type runOptions struct {
	spec           nsjail.Spec
	env            []string
	envAll         bool
	net            string
	profile        string
	seccompProfile string
	report         string
	learn          string
	policy         policyOptions
}

// A parser is a flag whose value goes to a function.
type parser func(string) error

func (p parser) Set(text string) error { return p(text) }
func (parser) String() string          { return "" }
func (parser) Type() string            { return "value" }

// A repeatable flag has a type by which cobra knows to complete it again.
type repeatable struct{ parser }

func (repeatable) Type() string { return "stringArray" }

func into[T any](field *T, parse func(string) (T, error)) parser {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

func appendTo[T any](field *[]T, parse func(string) (T, error)) repeatable {
	return repeatable{func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			value, err := parse(strings.TrimSpace(text))
			if err != nil {
				return err
			}
			*field = append(*field, value)
		}
		return nil
	}}
}

// nonEmpty keeps an unset shell variable from switching a flag off.
func nonEmpty(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

func (o *runOptions) register(flags *pflag.FlagSet) {
	flags.SetInterspersed(false)
	flags.SortFlags = false
	spec, limits := &o.spec, &o.spec.Limits

	flags.StringArrayVar(&spec.ReadOnly, "ro", nil, "share `PATH` read-only; the more specific path wins")
	flags.StringArrayVar(&spec.Writable, "rw", nil, "share `PATH` writable")
	flags.StringArrayVar(&spec.Hidden, "hide", nil, "hide `PATH`")
	flags.StringArrayVar(&spec.Sockets, "socket", nil, "allow connecting to the unix socket at `PATH`")
	flags.Var(into(&spec.Dir, nonEmpty), "chdir", "use `DIR` as the working directory")
	flags.StringArrayVar(&o.env, "env", nil, "pass on or set the variable `NAME[=VALUE]`")
	flags.BoolVar(&o.envAll, "env-all", false, "pass on the whole environment")
	flags.Var(into(&spec.User, parseUser), "user", "run as `UID[:GID]` (for root)")
	flags.Var(into(&o.net, parseNet), "net", "the network: `none|host` (default none)")
	flags.Var(appendTo(&spec.AllowHosts, nonEmpty), "allow-host", "reach `HOST[:PORT]` through a proxy; *.example.com matches subdomains")
	flags.Var(appendTo(&spec.Publish, parsePort), "publish", "make `PORT` inside reachable on the host's loopback")
	flags.Var(appendTo(&spec.AllowExec, nonEmpty), "allow-exec", "let descendants execute only CMD and each `PROGRAM`")
	flags.Var(into(&o.profile, nonEmpty), "profile", "limits by `NAME`: strict, standard or permissive; other limits only tighten")
	flags.Var(into(&limits.Timeout, parseDuration), "timeout", "kill everything after `DURATION`, such as 5s")
	flags.Var(into(&limits.Descriptors, parseCount), "fds", "allow each process `N` open files")
	flags.Var(into(&limits.MemoryBytes, parseSize), "memory", "limit memory to `SIZE`, such as 512M (needs a cgroup)")
	flags.Var(into(&limits.CPUs, parseCPUs), "cpus", "limit processor time to `N` cores, such as 0.5 (needs a cgroup)")
	flags.Var(into(&limits.Processes, parseCount), "pids", "allow `N` processes and threads (needs a cgroup)")
	o.registerPolicy(flags)
	flags.Var(into(&o.seccompProfile, nonEmpty), "seccomp-profile", "filter system calls by the Docker or OCI profile in `FILE`")
	flags.Var(into(&spec.Stage, nonEmpty), "stage", "keep writes in `DIR`, for spawnguard diff and apply")
	flags.Var(into(&o.learn, nonEmpty), "learn", "run the command staged, several times, and propose its smallest policy in `FILE`")
	flags.Var(appendTo(&spec.Require, parseLayer), "require", "fail without each `LAYER`: namespaces, seccomp, landlock, cgroup")
	flags.Var(into(&o.report, nonEmpty), "report", "write a JSON report to `FILE`")
}

// suitsHeadStart reports that the flags alone show that a spare init would be used.
func (o *runOptions) suitsHeadStart() bool {
	limits := o.spec.Limits
	return o.policy.file == "" && o.learn == "" && o.net != "host" && o.profile == "" &&
		limits.MemoryBytes == 0 && limits.CPUs == 0 && limits.Processes == 0 && !slices.Contains(o.spec.Require, nsjail.Cgroup)
}

// apply sets spec as the flags say.
func (o *runOptions) apply(spec *nsjail.Spec) (err error) {
	*spec = o.spec
	spec.HostNetwork = o.net == "host"
	if spec.Env, err = o.environment(); err != nil {
		return err
	}
	if o.profile != "" {
		if spec.PreferredLimits, err = profiles.Limits(o.profile); err != nil {
			return err
		}
	}
	if o.seccompProfile != "" {
		if spec.Seccomp, err = readSeccompProfile(o.seccompProfile); err != nil {
			return fmt.Errorf("--seccomp-profile %s: %w", o.seccompProfile, err)
		}
	}
	return nil
}

func (o *runOptions) environment() ([]string, error) {
	env := nsjail.DefaultEnv()
	if o.envAll {
		env = append(env, os.Environ()...)
	}
	for _, entry := range o.env {
		name, _, hasValue := strings.Cut(entry, "=")
		switch value, set := os.LookupEnv(name); {
		case name == "":
			return nil, fmt.Errorf("--env %q: use NAME or NAME=VALUE", entry)
		case hasValue:
			env = append(env, entry)
		case set:
			env = append(env, name+"="+value)
		}
	}
	return env, nil
}

func readSeccompProfile(path string) (seccomp.Filter, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	profile, err := io.ReadAll(io.LimitReader(file, seccomp.MaxProfileBytes+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	return compileSeccompProfile(profile)
}
