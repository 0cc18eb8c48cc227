package flow

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/report"
)

// A control says who decides a value. Later ones are worse.
type control uint8

const (
	byAuthor   control = iota // the source does
	byOperator                // configuration, the environment or the machine does
	byUnknown                 // the trail is lost
	byOutsider                // the network does, or a caller that is out of sight
	byTool
)

func (o origin) control() control {
	switch o.kind {
	case toolInput:
		return byTool
	case outside:
		return outsiderAt(o.node)
	case unknown:
		return byUnknown
	case computed:
		return byOperator
	case library:
		return controlOfLibrary(o)
	}
	return byAuthor
}

// outsiderAt returns the control of what seems to enter the program at n. Libraries
// are full of functions whose callers are not found, and those are not entrances.
func outsiderAt(n *ir.Node) control {
	if n.In.File.Role != ir.Own {
		return byUnknown
	}
	return byOutsider
}

func controlOfLibrary(o origin) control {
	module := o.api
	if end := strings.IndexAny(module, ".("); end >= 0 {
		module = module[:end]
	}
	language := o.node.In.File.Language
	switch form := formOf(strings.Split(o.api, "()")[0], language); {
	case form >= urlFirst || isEntrance(o.api):
		return outsiderAt(o.node)
	case isStandard(module, language) || isLocalLibrary(module) || isLocalNumber(o.api[strings.LastIndexByte(o.api, '.')+1:]):
		return byOperator
	case o.node.Op == ir.Name, module == "": // undeclared, or from a file that was not scanned
		return outsiderAt(o.node)
	}
	return byUnknown
}

// varying returns the origins that the source alone does not decide.
func varying(origins []origin) []origin {
	return slices.DeleteFunc(slices.Clone(origins), func(o origin) bool { return o.kind == settled })
}

func fromTools(origins []origin) []origin {
	return slices.DeleteFunc(slices.Clone(origins), func(o origin) bool { return o.kind != toolInput })
}

// grade sets a finding's severity, and says why if that is below its rule's.
func (f *Finding) grade() {
	f.Severity = report.RuleOf(f.Rule).Severity
	lower := func(to report.Severity, why string) {
		if to.Rank() < f.Severity.Rank() {
			f.Severity, f.Note = to, why
		}
	}
	switch role := f.Call.In.File.Role; {
	case role == ir.Unloaded:
		lower(report.Low, "This is a test or a package that the server does not load.")
	case f.control == byTool:
	case role == ir.Dependency:
		lower(report.Low, "This is not the server's own code, and no tool's argument reaches it.")
	case f.control == byAuthor:
		lower(report.Low, "Every value that is seen to reach it is harmless.")
	case f.control == byOperator:
		lower(report.Medium, "The value comes from configuration, the environment or the machine.")
	case f.control == byUnknown && !needsShell(f.Rule):
		lower(report.Medium, "No outside input is seen to reach it.")
	}
}

// needsShell reports whether a rule is about a shell's text, in which any stray
// character is enough. The others take control of the whole value, as a rule.
func needsShell(rule string) bool {
	switch rule {
	case report.ExecTemplate, report.ExecDynamic, report.ExecSyncDynamic, report.ShellScript, report.ShellLibrary, report.ShellOption:
		return true
	}
	return false
}
