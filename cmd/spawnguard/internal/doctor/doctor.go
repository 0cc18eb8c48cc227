// Package doctor tries each layer of the sandbox, and says how to get those that
// are missing.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/internal/version"
	"github.com/spawnguard/spawnguard/nsjail"
)

// A Checkup is what the doctor found.
type Checkup struct {
	Version string `json:"version"`
	Kernel  string `json:"kernel"`
	// LandlockABI is 0 without Landlock.
	LandlockABI int  `json:"landlockAbi"`
	Confined    bool `json:"confined"`
	// Error says why commands cannot run confined.
	Error      string      `json:"error,omitempty"`
	Checks     []hostCheck `json:"checks"`
	Conditions []condition `json:"conditions"`
}

// A hostCheck is a layer, or a guarantee that is missing along with one.
type hostCheck struct {
	Name  string `json:"name"`
	OK    bool   `json:"ok"`
	Cause string `json:"cause,omitempty"`
	Fix   string `json:"fix,omitempty"`
}

// tryConfined runs this program in a sandbox, as no other is sure to exist.
func tryConfined(ctx context.Context, limits nsjail.Limits) (*nsjail.Report, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	trial := nsjail.Command(ctx, self, "--version")
	trial.Limits = limits
	trial.Limits.Timeout = 30 * time.Second
	if err := trial.Run(); err != nil {
		return nil, err
	}
	return trial.Report(), nil
}

// Examine runs harmless commands in sandboxes.
func Examine(ctx context.Context) Checkup {
	var name unix.Utsname
	_ = unix.Uname(&name)
	host := readHostFacts()
	found := Checkup{Version: version.Number, Kernel: unix.ByteSliceToString(name.Release[:]), LandlockABI: host.landlockABI}

	report, err := tryConfined(ctx, nsjail.Limits{})
	if found.Confined = err == nil; err != nil {
		found.Error = err.Error()
		report = &nsjail.Report{}
	}
	if check := checkKernel(found.Kernel); !check.OK && !found.Confined {
		found.Checks = append(found.Checks, check)
	}
	for _, layer := range []nsjail.Layer{nsjail.Namespaces, nsjail.Seccomp, nsjail.Landlock} {
		check := hostCheck{Name: string(layer), OK: slices.Contains(report.Layers, layer)}
		if !check.OK {
			// The report's short hint follows a semicolon, and gives way to the full fix.
			check.Cause, _, _ = strings.Cut(report.Missing[check.Name], "; ")
			check.Fix = host.fix(layer, check.Cause)
		}
		found.Checks = append(found.Checks, check)
	}
	found.Checks = append(found.Checks, checkCgroup(ctx, found.Confined))
	for _, gap := range slices.Sorted(maps.Keys(report.Missing)) {
		if !slices.ContainsFunc(found.Checks, func(c hostCheck) bool { return c.Name == gap }) {
			found.Checks = append(found.Checks, hostCheck{Name: gap, Cause: report.Missing[gap]})
		}
	}
	found.Conditions = findConditions(host)
	return found
}

func checkCgroup(ctx context.Context, canRun bool) hostCheck {
	limits := nsjail.Limits{MemoryBytes: 256 << 20, CPUs: 1, Processes: 256}
	err := nsjail.CheckCgroup(limits)
	if err == nil && canRun {
		_, err = tryConfined(ctx, limits)
	}
	check := hostCheck{Name: string(nsjail.Cgroup), OK: err == nil}
	var explained interface{ Explain() (cause, fix string) }
	if errors.As(err, &explained) {
		check.Cause, check.Fix = explained.Explain()
	} else if err != nil {
		check.Cause = err.Error()
	}
	return check
}

func (c Checkup) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "spawnguard %s on Linux %s, Landlock ABI %d\n\n", c.Version, printable.Line(c.Kernel), c.LandlockABI)
	for _, check := range c.Checks {
		if check.OK {
			fmt.Fprintf(&out, "ok       %s\n", check.Name)
			continue
		}
		fmt.Fprintf(&out, "missing  %s\n", check.Name)
		if check.Cause != "" {
			fmt.Fprintf(&out, "         cause: %s\n", printable.Line(check.Cause))
		}
		for fix := range strings.Lines(check.Fix) {
			fmt.Fprintf(&out, "         fix:   %s\n", printable.Line(strings.TrimSuffix(fix, "\n")))
		}
	}
	for i, found := range c.Conditions {
		if i == 0 {
			out.WriteString("\n")
		}
		fmt.Fprintf(&out, "note     %s: %s\n         %s\n", found.Name, printable.Line(found.Found), printable.Line(found.Effect))
	}
	if c.Confined {
		return out.String() + "\nCommands can run confined.\n"
	}
	return out.String() + "\nCommands cannot run: " + printable.Line(c.Error) + "\n"
}
