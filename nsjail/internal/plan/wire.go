package plan

import (
	"errors"

	"github.com/spawnguard/spawnguard/internal/wire"
)

// A Payload is a *Plan or a *Message.
type Payload interface{ code(c *wire.Coder) }

var errMalformed = errors.New("malformed message")

func decode(data []byte, into Payload) error {
	if !wire.Decode(data, into.code) {
		return errMalformed
	}
	return nil
}

func (p *Plan) code(c *wire.Coder) {
	wire.Flag(c, &p.Namespaces, &p.Terminal, &p.Foreground, &p.SwitchUser, &p.Linger, &p.Nested)
	wire.Number(c, &p.CgroupDir, &p.CgroupProcs)
	wire.Number(c, &p.UID, &p.GID)
	wire.Number(c, &p.IgnoredSignals, &p.Landlock.Handled, &p.Landlock.Scoped)
	wire.Text(c, &p.UIDMap)
	wire.Text(c, &p.GIDMap)
	wire.Text(c, &p.Scratch)
	wire.List(c, &p.Mounts, codeMount)
	wire.List(c, &p.Grafts, codeMount)
	wire.Texts(c, &p.GitRedirects)
	wire.Text(c, &p.Store)
	wire.Texts(c, &p.Listed)
	wire.List(c, &p.Landlock.Rules, codeRule)
	wire.Texts(c, &p.Filters)
	wire.Text(c, &p.Referral.Filter)
	wire.Texts(c, &p.Referral.Otherwise)
	wire.Texts(c, &p.Referral.Places)
	handsOver := p.Handover != nil
	if wire.Flag(c, &handsOver); handsOver {
		if p.Handover == nil {
			p.Handover = new(Handover)
		}
		p.Handover.code(c)
	}
}

func (h *Handover) code(c *wire.Coder) {
	wire.Flag(c, &h.Pause, &h.SetHostname, &h.LastUserNamespace, &h.CheckNoUserNamespaces,
		&h.Bound, &h.Grant, &h.OwnCapabilities, &h.Reaper, &h.NewSession, &h.DieWithLauncher)
	wire.Number(c, &h.BlockFD, &h.SyncFD, &h.InnerNamespaceFD, &h.PIDNamespaceFD)
	wire.Number(c, &h.Namespaces, &h.Capabilities, &h.BlockedSignals, &h.SoftFiles, &h.HardFiles)
	for _, field := range []*string{&h.InnerUIDMap, &h.InnerGIDMap, &h.Hostname, &h.ExecLabel, &h.FileLabel, &h.Program} {
		wire.Text(c, field)
	}
	for _, field := range []*[]string{&h.LockFiles, &h.Dirs, &h.Args, &h.Env} {
		wire.Texts(c, field)
	}
	for _, field := range []*[]int{&h.SpentFDs, &h.Attachments} {
		wire.List(c, field, func(c *wire.Coder, fd *int) { wire.Number(c, fd) })
	}
}

func codeMount(c *wire.Coder, m *Mount) {
	wire.Number(c, &m.Kind)
	wire.Number(c, &m.Tree)
	wire.Number(c, &m.Attr)
	wire.Flag(c, &m.Create, &m.Optional, &m.Seal, &m.Guard, &m.Stored)
	wire.Number(c, &m.Mode, &m.ParentMode)
	wire.Text(c, &m.Source)
	wire.Text(c, &m.Target)
	wire.List(c, &m.Options, codeOption)
	wire.Texts(c, &m.Pins)
}

func codeOption(c *wire.Coder, o *Option) {
	wire.Text(c, &o.Key)
	wire.Text(c, &o.Value)
}

func codeRule(c *wire.Coder, r *Rule) {
	wire.Text(c, &r.Path)
	wire.Number(c, &r.File)
	wire.Number(c, &r.Access)
}

func (m *Message) code(c *wire.Coder) {
	wire.Number(c, &m.ParkedFD, &m.Spent, &m.Failure.Mount)
	wire.Number(c, &m.Failure.Errno)
	wire.Number(c, &m.Kind)
	wire.Number(c, &m.Number)
	wire.Number(c, &m.CPUMicros, &m.MaxRSSBytes)
	wire.Flag(c, &m.Attempts.Unrouted, &m.Attempts.Refused)
	for _, field := range []*string{&m.Text, &m.Failure.Text, &m.Failure.Step, &m.Failure.Subject} {
		wire.Text(c, field)
	}
}
