package profiles

import (
	"slices"
	"sync"
	"time"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/nsjail"
)

// A field is one thing that a Grant can say. Its flag, its key in every file, the
// schema, hints and explanations all come from its row in the table.
type field struct {
	flag, key string
	// cures is the want that more of it meets.
	cures denial.Access
	storage
	// help names the flag's argument in back quotes.
	help string
}

var fields = sync.OnceValue(func() []*field {
	return []*field{
		{"with", "with", "", list(setupName, func(g *Grant) *[]string { return &g.with }),
			"start from the set-up of this `NAME`"},
		{"named-only", "namedOnly", "", one(yes, func(g *Grant) *bool { return &g.NamedOnly }),
			"share no working directory or repository that is not named"},
		{"cache", "cache", "", one(word, func(g *Grant) *string { return &g.Cache }),
			"keep tools' caches under `NAME`, not under the project"},
		{"home", "home", "", one(homeName, func(g *Grant) *string { return &g.Home }),
			"keep the home directory, under `NAME`"},
		{"home-per-project", "homePerProject", "", one(yes, func(g *Grant) *bool { return &g.HomePerProject }),
			"keep that home apart for each project"},
		{"home-login", "homeLogins", "", list(login, func(g *Grant) *[]string { return &g.HomeLogins }),
			"keep `FILE[#POINTER]` in that home alike for all projects"},
		{"home-keeps", "homeKeeps", "", list(possibleFile, func(g *Grant) *[]string { return &g.HomeKeeps }),
			"keep the command's version of the protected `FILE` in that home, not in the project"},
		{"ro", "readOnly", denial.Read, list(shared("read-only"), func(g *Grant) *[]string { return &g.ReadOnly }),
			"share `PATH` read-only; the more specific path wins"},
		{"rw", "writable", denial.Write, list(shared("writable"), func(g *Grant) *[]string { return &g.Writable }),
			"share `PATH` writable"},
		{"hide", "hidden", denial.Unhide, pathsOrGlobs(),
			"hide `PATH`, or what matches a glob such as '**/.env*'"},
		{"socket", "sockets", denial.Socket, list(shared("socket"), func(g *Grant) *[]string { return &g.Sockets }),
			"allow connecting to the unix socket at `PATH`"},
		{"device", "devices", denial.Device, list(shared("device"), func(g *Grant) *[]string { return &g.Devices }),
			"allow using the device at `PATH`, or a directory of them such as /dev/dri"},

		{"net", "net", denial.HostNetwork, one(choice(NoNetwork, HostNetwork), func(g *Grant) *Network { return &g.Net }),
			"the network: `none|host` (default none)"},
		{"allow-host", "allowedHosts", denial.Host, list(host, func(g *Grant) *[]string { return &g.AllowedHosts }),
			"reach `HOST[:PORT]` over TCP; *.example.com matches subdomains"},
		{"credential", "credentials", "", list(credential, func(g *Grant) *[]string { return &g.Credentials }),
			"for `NAME=HOST[:PORT]`, let the command use the secret in $NAME with that host, and not see it"},
		{"ask", "ask", "", one(yes, func(g *Grant) *bool { return &g.Ask }),
			"have a connection to any other host wait for an answer in spawnguard watch"},
		{"publish", "publish", "", list(port, func(g *Grant) *[]uint16 { return &g.Publish }),
			"make `PORT` inside reachable on the host's loopback"},

		{"env", "env", denial.Variable, list(variable, func(g *Grant) *[]string { return &g.Env }),
			"pass on or set the variable `NAME[=VALUE]`"},
		{"env-all", "envAll", "", one(yes, func(g *Grant) *bool { return &g.AllEnv }),
			"pass on the whole environment"},
		{"user", "user", denial.User, one(identity, func(g *Grant) **nsjail.User { return &g.User }),
			"run as `UID[:GID]` (for root)"},

		{"allow-exec", "mayRun", denial.Execute, list(program, func(g *Grant) *[]string { return &g.Programs }),
			"let descendants execute only the command and each `PROGRAM`"},
		{"seccomp-profile", "seccompProfile", denial.Filter, one(neededFile, func(g *Grant) *string { return &g.SeccompProfile }),
			"filter system calls by the Docker or OCI profile in `FILE`"},
		{"nested", "nested", denial.Nested, one(yes, func(g *Grant) *bool { return &g.Nested }),
			"let the command make sandboxes of its own"},
		{"require", "require", denial.Fallback, list(choice(nsjail.Namespaces, nsjail.Seccomp, nsjail.Landlock, nsjail.Cgroup), func(g *Grant) *[]nsjail.Layer { return &g.Require }),
			"fail without each `LAYER`: namespaces, seccomp, landlock, cgroup"},
		{"journal", "journal", "", one(yes, func(g *Grant) *bool { return &g.Journal }),
			"record the run, with its hosts, refusals and later grants, for spawnguard log"},

		{"profile", "profile", denial.Output, one(choice(Strict, Standard, Permissive, None), func(g *Grant) *string { return &g.Profile }),
			"limits by `NAME`: strict, standard, permissive or none; other limits only tighten"},
		{"timeout", "limits.timeoutMs", denial.Time, one(duration, func(g *Grant) *time.Duration { return &g.Limits.Timeout }),
			"kill everything after `DURATION`: such as 5s in a flag, and milliseconds in a file"},
		{"fds", "limits.fds", denial.Descriptors, one(count, func(g *Grant) *int { return &g.Limits.Descriptors }),
			"allow each process `N` open files"},
		{"memory", "limits.memory", denial.Memory, one(size, func(g *Grant) *int64 { return &g.Limits.MemoryBytes }),
			"limit memory to `SIZE`, such as 512M (needs a cgroup)"},
		{"cpus", "limits.cpus", "", one(cores, func(g *Grant) *float64 { return &g.Limits.CPUs }),
			"limit processor time to `N` cores, such as 0.5 (needs a cgroup)"},
		{"pids", "limits.pids", denial.Processes, one(count, func(g *Grant) *int { return &g.Limits.Processes }),
			"allow `N` processes and threads (needs a cgroup)"},
	}
})

func (f *field) isSwitch() bool { return f.schema.Type == "boolean" }

// fieldFor returns the field that cures a want, or nil.
func fieldFor(access denial.Access) *field {
	if i := slices.IndexFunc(fields(), func(f *field) bool { return f.cures == access }); i >= 0 {
		return fields()[i]
	}
	return nil
}

func fieldNamed(flag string) *field {
	return fields()[slices.IndexFunc(fields(), func(f *field) bool { return f.flag == flag })]
}

// A storage ties a field to its place in a Grant. Every spelling passes through
// it as text, in the words of the flag.
type storage struct {
	spelling
	// begin, which only a list has, makes it empty where it was unsaid.
	begin func(*Grant)
	set   func(g *Grant, text string, r *reading) error
	// texts is nil for what is unsaid.
	texts func(*Grant) []string
	merge func(into, from *Grant)
}

// one stores a value, which replaces an earlier one.
func one[T comparable](k kind[T], at func(*Grant) *T) storage {
	var unset T
	return storage{
		spelling: k.spelling,
		set: func(g *Grant, text string, r *reading) (err error) {
			*at(g), err = k.parse(text, r)
			return err
		},
		texts: func(g *Grant) []string {
			if *at(g) == unset {
				return nil
			}
			return []string{k.text(*at(g))}
		},
		merge: func(into, from *Grant) {
			if *at(from) != unset {
				*at(into) = *at(from)
			}
		},
	}
}

// list stores values that add to earlier ones.
func list[T comparable](k kind[T], at func(*Grant) *[]T) storage {
	return storage{
		spelling: k.spelling,
		begin:    func(g *Grant) { *at(g) = []T{} },
		set: func(g *Grant, text string, r *reading) error {
			value, err := k.parse(text, r)
			*at(g) = append(*at(g), value)
			return err
		},
		texts: func(g *Grant) (texts []string) {
			if *at(g) != nil {
				texts = []string{}
			}
			for _, value := range *at(g) {
				texts = append(texts, k.text(value))
			}
			return texts
		},
		merge: func(into, from *Grant) {
			if later := *at(from); *at(into) == nil {
				*at(into) = slices.Clone(later)
			} else {
				*at(into) = append(slices.DeleteFunc(*at(into), func(value T) bool { return slices.Contains(later, value) }), later...)
			}
		},
	}
}
