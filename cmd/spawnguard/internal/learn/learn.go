// Package learn finds the least that a command needs of the host in order to
// pass. It runs the command staged and watched, shares what was asked for in
// vain and runs it again, then takes each grant away to see if it is missed.
package learn

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
	"github.com/spawnguard/spawnguard/profiles"
)

// maxRounds bounds the runs in which more is shared.
const maxRounds = 16

// A Request is a command to learn from.
type Request struct {
	// Grant is what to start from, and goes into the policy.
	Grant profiles.Grant
	Dir   string
	Args  []string
	// Tracee is a command that calls ExecTraced with the arguments added to it.
	Tracee []string
	// Progress is told the purpose of each run before it starts.
	Progress func(purpose string)
}

// A Lesson is a policy under which the command was seen to pass.
type Lesson struct {
	Policy string
	// Last is the run that it was learnt from or, with an error, one that failed.
	Last *Outcome
}

// ErrFails means that the command does not pass with all that can be shared.
var ErrFails = errors.New("the command fails even with the files that it asks for")

type learner struct {
	Request
	dir, home string
	// base is the Grant resolved, and decided the paths that it rules on.
	base    nsjail.Spec
	decided []string

	secrets  []string
	tooLarge map[string]bool
	// reference and second are runs that passed, to measure others by.
	reference, second *Outcome
	// first is the run with nothing added.
	first *Outcome
}

// Learn runs the command several times, with all writes staged and thrown away.
func Learn(ctx context.Context, request Request) (_ *Lesson, err error) {
	l := &learner{Request: request, tooLarge: map[string]bool{}}
	l.home, l.dir = hostpath.Real(hostpath.Home()), hostpath.Real(request.Dir)
	if hostpath.HoldsHome(l.dir) {
		return nil, fmt.Errorf("%s is too wide to be a policy's root; learn in a project's directory", l.dir)
	}
	anything := profiles.Merge(request.Grant, profiles.Grant{AnyProgram: true})
	if l.base, err = profiles.Resolve(anything, profiles.Call{Dir: request.Dir}); err != nil {
		return nil, err
	}
	profiles.DropCache(&l.base)
	l.decided = hostpath.Reals(slices.Concat([]string{l.dir}, l.base.ReadOnly, l.base.Writable, l.base.Caches, l.base.Hidden, l.base.Sockets, l.base.Devices))

	lesson := &Lesson{}
	grants, err := l.explore(ctx)
	if err == nil {
		grants, err = l.narrow(ctx, grants)
	}
	if err == nil {
		lesson.Policy, err = l.propose(ctx, grants)
	}
	lesson.Last = l.reference
	return lesson, err
}

func split(grants []grant) (readOnly, writable []string) {
	for _, g := range outermost(grants) {
		if g.writable {
			writable = append(writable, g.path)
		} else {
			readOnly = append(readOnly, g.path)
		}
	}
	slices.Sort(readOnly)
	slices.Sort(writable)
	return readOnly, writable
}

// explore shares more until the command misses nothing, and returns what the
// last run that passed had.
func (l *learner) explore(ctx context.Context) (had []grant, err error) {
	var areas []grant
	for round, purpose := 1, "watching what the command asks for"; ; round++ {
		l.Progress(purpose)
		outcome, err := l.run(ctx, areas, true)
		if err != nil {
			return nil, err
		}
		if l.reference != nil && l.reference.passed() && outcome.matches(l.reference, l.reference) {
			break // what was added made no difference
		}
		if round == 1 {
			l.first = outcome
		}
		if outcome.passed() || l.reference == nil || !l.reference.passed() {
			l.reference, had = outcome, slices.Clone(areas)
		}
		before := len(areas)
		if areas, err = l.addMissed(areas, outcome.touched); err != nil {
			return nil, err
		}
		if len(areas) == before || round == maxRounds {
			break
		}
		purpose = "again, with " + areas[before].path
		if more := len(areas) - before - 1; more > 0 {
			purpose += fmt.Sprintf(" and %d more", more)
		}
	}
	if !l.reference.passed() {
		return nil, ErrFails
	}
	return had, nil
}

func (l *learner) addMissed(areas []grant, touched trace) ([]grant, error) {
	var missed []grant
	for t, found := range touched {
		if found.exists && t.use != modifies && t.use != relinks {
			continue
		}
		for _, g := range l.needs(t) {
			// A write to the private home or /tmp is content with that.
			if !g.writable || !found.writable {
				missed = append(missed, g)
			}
		}
	}
	sortWidestFirst(missed)
	for _, g := range missed {
		if !covers(areas, g) {
			area, err := l.widen(g)
			if err != nil {
				return nil, err
			}
			areas = append(areas, area)
		}
	}
	return areas, nil
}

// narrow returns grants under which the command does as in the reference run,
// and of which none can be left out.
func (l *learner) narrow(ctx context.Context, areas []grant) (_ []grant, err error) {
	l.Progress("with only the paths that it used")
	grants := l.candidates(l.reference.touched, areas)
	if l.second, err = l.run(ctx, grants, false); err == nil && !l.second.passed() {
		l.Progress("with the directories around them")
		grants = areas
		if l.second, err = l.run(ctx, grants, false); err == nil && !l.second.passed() {
			return nil, errors.New("the command passed once and then failed with the same grants; learn from one that is repeatable")
		}
	}
	if err == nil && l.first.matches(l.reference, l.second) {
		return nil, nil
	}
	for i := 0; i < len(grants) && err == nil; {
		rest := slices.Delete(slices.Clone(grants), i, i+1)
		needless := covers(grants[:i], grants[i])
		if !needless {
			l.Progress("without " + grants[i].String())
			var outcome *Outcome
			outcome, err = l.run(ctx, rest, false)
			needless = err == nil && outcome.matches(l.reference, l.second)
		}
		if needless {
			grants = rest
		} else {
			i++
		}
	}
	return grants, err
}
