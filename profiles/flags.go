package profiles

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// GrantFlags read a [Grant] from a command line.
type GrantFlags struct {
	Grant Grant
	// ToSave accepts paths that do not exist yet.
	ToSave bool
	// Warn is told of what is accepted, but may not be what was meant.
	Warn func(message string)

	// failed waits for Read, so that a shell can complete a line with a mistake in it.
	failed error
}

// Add defines the flags that are named, or else all.
func (f *GrantFlags) Add(set *pflag.FlagSet, only ...string) {
	r := &reading{origin: origin{lenient: f.ToSave}, warn: f.Warn}
	if r.warn == nil {
		r.warn = func(string) {}
	}
	for _, field := range fields() {
		if len(only) > 0 && !slices.Contains(only, field.flag) {
			continue
		}
		if flag := set.VarPF(&flagValue{field, f, r}, field.flag, "", field.help); field.isSwitch() {
			flag.NoOptDefVal = "true"
		}
	}
}

// Read returns what the parsed flags say.
func (f *GrantFlags) Read() (Grant, error) {
	if f.failed != nil {
		return Grant{}, f.failed
	}
	if f.Grant.Net == HostNetwork && len(f.Grant.AllowedHosts)+len(f.Grant.Publish) > 0 {
		return Grant{}, errors.New("the host's network reaches everything: use --net host, or --allow-host and --publish, not both")
	}
	f.Grant.from.lenient = f.ToSave
	return f.Grant, nil
}

type flagValue struct {
	*field
	flags   *GrantFlags
	reading *reading
}

func (v *flagValue) Set(text string) error {
	items := []string{text}
	if v.commas && v.begin != nil {
		items = strings.Split(text, ",")
	}
	for _, item := range items {
		if v.commas {
			item = strings.TrimSpace(item)
		}
		if err := v.set(&v.flags.Grant, item, v.reading); err != nil && v.flags.failed == nil {
			v.flags.failed = fmt.Errorf("--%s %.200q: %w", v.flag, text, err)
		}
	}
	return nil
}

func (v *flagValue) String() string { return "" }

// Type tells help which flags take no value, and completion which repeat.
func (v *flagValue) Type() string {
	switch {
	case v.isSwitch():
		return "bool"
	case v.begin != nil:
		return "stringArray"
	}
	return "value"
}
