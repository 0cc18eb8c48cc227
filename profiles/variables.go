package profiles

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// These configure the sources that have no file.
const (
	rootsVariable = "SPAWNGUARD_ROOTS"
	netVariable   = "SPAWNGUARD_NET"
	hostsVariable = "SPAWNGUARD_ALLOW_HOSTS"
)

func anySet(variables ...string) bool {
	return slices.ContainsFunc(variables, func(name string) bool {
		_, set := os.LookupEnv(name)
		return set
	})
}

func commaList(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func listVariable(name string) []string { return commaList(os.Getenv(name)) }

// readRootsVariable takes the roots from SPAWNGUARD_ROOTS, or else the working
// directory if that is fit to be one.
func (p *Policy) readRootsVariable() error {
	if paths := listVariable(rootsVariable); len(paths) > 0 {
		return p.addRoots(paths, rootsVariable)
	}
	if root, err := resolveRoot(".", ""); err == nil {
		p.Roots = []string{root}
	}
	return nil
}

func (p *Policy) readNetworkVariables() error {
	p.Net = Network(strings.TrimSpace(os.Getenv(netVariable)))
	p.AllowedHosts = listVariable(hostsVariable)
	if p.Net != "" && p.Net != NoNetwork && p.Net != HostNetwork {
		return fmt.Errorf("SPAWNGUARD_NET=%s: use none or host", p.Net)
	}
	if p.Net == HostNetwork && len(p.AllowedHosts) > 0 {
		return fmt.Errorf("SPAWNGUARD_NET=host reaches every host: set it or SPAWNGUARD_ALLOW_HOSTS, not both")
	}
	for _, host := range p.AllowedHosts {
		if _, err := parseHost(host); err != nil {
			return fmt.Errorf("SPAWNGUARD_ALLOW_HOSTS: %w", err)
		}
	}
	return nil
}

// readAuditVariable places the journal of a source that has not placed it.
func (p *Policy) readAuditVariable(fallback string) (err error) {
	dir := cmp.Or(os.Getenv("SPAWNGUARD_AUDIT_DIR"), fallback)
	if dir == "" {
		return fmt.Errorf("there is no home directory to keep the journal in: set SPAWNGUARD_AUDIT_DIR")
	}
	p.AuditLogDir, err = absolute(dir, "")
	return err
}

func fromShellServerVariables() (*Policy, error) {
	policy := &Policy{
		Source: ShellServer, Origin: originEnvironment, ToolSets: []ToolSet{ShellTools},
		ProgramDirectories: pathDirectories(cmp.Or(os.Getenv("MCP_SHELL_SAFE_PATH"), os.Getenv("PATH"))),
		Commands:           map[string]Command{},
	}
	policy.allow([]string{os.Getenv("ALLOW_COMMANDS"), os.Getenv("ALLOWED_COMMANDS")}, Write)
	for _, pattern := range listVariable("ALLOW_PATTERNS") {
		// Compiled alone first, so that "a)|(b" cannot slip out of the anchors.
		if _, err := CompilePattern(pattern); err != nil {
			return nil, fmt.Errorf("ALLOW_PATTERNS: %w", err)
		}
		anchored, err := regexp.Compile("^(?:" + pattern + ")$")
		if err != nil {
			return nil, fmt.Errorf("ALLOW_PATTERNS: %w", err)
		}
		policy.CommandPatterns = append(policy.CommandPatterns, anchored)
	}
	policy.Env = append(listVariable("MCP_SHELL_CHILD_ENV_ALLOWLIST"), listVariable("MCP_SHELL_ENV_ALLOWLIST")...)
	policy.MaxTimeout = time.Duration(policy.positiveVariable("MCP_SHELL_MAX_TIMEOUT_SECONDS", 300)) * time.Second
	policy.Timeout = min(policy.MaxTimeout, time.Duration(policy.positiveVariable("MCP_SHELL_DEFAULT_TIMEOUT_SECONDS", 30))*time.Second)
	policy.MaxOutputBytes = policy.positiveVariable("MCP_SHELL_OUTPUT_LIMIT_BYTES", 1*mib)
	return policy, cmp.Or(policy.readRootsVariable(), policy.readNetworkVariables(), policy.readAuditVariable(hostpath.State()))
}

// positiveVariable falls back on a bad number, as mcp-shell-server does.
func (p *Policy) positiveVariable(name string, fallback int64) int64 {
	text := strings.TrimSpace(os.Getenv(name))
	if text == "" {
		return fallback
	}
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil || number <= 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s=%s is not a positive whole number; using %d", name, text, fallback))
		return fallback
	}
	return min(number, math.MaxInt64/int64(time.Second))
}
