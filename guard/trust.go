package guard

import (
	"cmp"
	"errors"

	"github.com/spawnguard/spawnguard/internal/state"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// A Tier says how closely a name's calls are bounded. Critical is the closest.
type Tier string

// The tiers.
const (
	// Low is a name that nothing allows.
	Low Tier = "LOW"
	// Medium fixes the program, but not its arguments.
	Medium Tier = "MEDIUM"
	// High also restricts the arguments, but there is no replay window.
	High Tier = "HIGH"
	// Critical has restricted arguments, the sandbox and a replay window.
	Critical Tier = "CRITICAL"
)

// Trust is a tier, with why it holds and what would raise it.
type Trust struct {
	Tier             Tier     `json:"tier"`
	Reasons          []string `json:"reasons"`
	ImprovementHints []string `json:"improvementHints"`
}

// Trust rates a registration or a command of the policy.
func (g *Guard) Trust(name string) Trust {
	r, err := g.namedRule(name)
	if err != nil {
		return Trust{Low, []string{err.Error()}, []string{"register the tool with its executable and argsPatterns"}}
	}
	trust := Trust{g.tier(r), []string{"only " + r.executable + " can run, in the kernel sandbox"}, []string{}}
	add := func(holds bool, reason, otherwise, hint string) {
		if !holds {
			reason, trust.ImprovementHints = otherwise, append(trust.ImprovementHints, hint)
		}
		trust.Reasons = append(trust.Reasons, reason)
	}
	add(trust.Tier != Medium, "its arguments are restricted", "it takes any arguments", "give it argsPatterns, anchored with ^ and $")
	add(g.replay != nil, "repeated calls are detected", "repeated calls go unnoticed", "give the guard a replay window")
	return trust
}

func (g *Guard) tier(r *rule) Tier {
	switch {
	case !r.conditions.restrictsArgs() && !r.narrowing.restrictsArgs():
		return Medium
	case g.replay == nil:
		return High
	}
	return Critical
}

// Limits returns the limits of a registration or a command of the policy, and
// the name of the profile that they start from. Any other name gets the
// policy's defaults.
func (g *Guard) Limits(name string) (profile string, limits nsjail.Limits, err error) {
	r, err := g.namedRule(name)
	if errors.Is(err, state.ErrDown) {
		return "", limits, err
	} else if err != nil {
		r = &rule{}
	}
	if limits, err = g.policy.Limits(r.command); err != nil {
		return "", limits, err
	}
	profile = cmp.Or(g.policy.Grant(r.command).Profile, profiles.Standard)
	if r.profile == profiles.Strict || r.profile != "" && (profile == profiles.Permissive || profile == profiles.None) {
		profile = r.profile
	}
	return profile, r.tighten(limits), nil
}

// tighten applies a registration's profile.
func (r *rule) tighten(limits nsjail.Limits) nsjail.Limits {
	if r.profile == "" {
		return limits
	}
	own, _ := profiles.Limits(r.profile) // Register has checked the name
	return limits.Tighten(own)
}
