package plan

import (
	"encoding/binary"
	"errors"
)

// A coder walks a value's fields, either appending them to data or filling them
// from it, so that one description serves both directions. It stands in for
// encoding/json, which would cost every launch the time to reflect on these types.
type coder struct {
	data     []byte
	decoding bool
	broken   bool
}

// A Payload is a *Plan or a *Message.
type Payload interface{ code(c *coder) }

var errMalformed = errors.New("malformed message")

func decode(data []byte, into Payload) error {
	c := coder{data: data, decoding: true}
	into.code(&c)
	if c.broken || len(c.data) > 0 {
		return errMalformed
	}
	return nil
}

func number[T ~int | ~int64 | ~uint32 | ~uint64 | ~uintptr](c *coder, fields ...*T) {
	for _, field := range fields {
		if !c.decoding {
			c.data = binary.AppendUvarint(c.data, uint64(*field))
			continue
		}
		value, size := binary.Uvarint(c.data)
		if size <= 0 {
			c.broken = true
			return
		}
		*field, c.data = T(value), c.data[size:]
	}
}

func flag(c *coder, fields ...*bool) {
	for _, field := range fields {
		var bit int
		if *field {
			bit = 1
		}
		number(c, &bit)
		if c.decoding {
			*field = bit == 1
		}
	}
}

// length codes a count of things that each take at least a byte.
func length(c *coder, n int) int {
	number(c, &n)
	if c.decoding && (n < 0 || n > len(c.data)) {
		c.broken = true
		return 0
	}
	return n
}

func text(c *coder, field *string) {
	n := length(c, len(*field))
	if c.decoding {
		*field, c.data = string(c.data[:n]), c.data[n:]
	} else {
		c.data = append(c.data, *field...)
	}
}

func list[T any](c *coder, field *[]T, element func(*coder, *T)) {
	if n := length(c, len(*field)); c.decoding && n > 0 {
		*field = make([]T, n)
	}
	for i := 0; i < len(*field) && !c.broken; i++ {
		element(c, &(*field)[i])
	}
}

func (p *Plan) code(c *coder) {
	flag(c, &p.Namespaces, &p.Terminal, &p.Foreground, &p.SwitchUser, &p.Linger, &p.Nested)
	number(c, &p.CgroupDir, &p.CgroupProcs)
	number(c, &p.UID, &p.GID)
	number(c, &p.IgnoredSignals, &p.Landlock.Handled, &p.Landlock.Scoped)
	text(c, &p.UIDMap)
	text(c, &p.GIDMap)
	text(c, &p.Scratch)
	list(c, &p.Mounts, codeMount)
	list(c, &p.Grafts, codeMount)
	list(c, &p.GitRedirects, text)
	text(c, &p.Store)
	list(c, &p.Listed, text)
	list(c, &p.Landlock.Rules, codeRule)
	list(c, &p.Filters, text)
	text(c, &p.Referral.Filter)
	list(c, &p.Referral.Otherwise, text)
	list(c, &p.Referral.Places, text)
	handsOver := p.Handover != nil
	if flag(c, &handsOver); handsOver {
		if c.decoding {
			p.Handover = new(Handover)
		}
		p.Handover.code(c)
	}
}

func (h *Handover) code(c *coder) {
	flag(c, &h.Pause, &h.SetHostname, &h.LastUserNamespace, &h.CheckNoUserNamespaces,
		&h.Bound, &h.Grant, &h.OwnCapabilities, &h.Reaper, &h.NewSession, &h.DieWithLauncher)
	number(c, &h.BlockFD, &h.SyncFD, &h.InnerNamespaceFD, &h.PIDNamespaceFD)
	number(c, &h.Namespaces, &h.Capabilities, &h.BlockedSignals, &h.SoftFiles, &h.HardFiles)
	for _, field := range []*string{&h.InnerUIDMap, &h.InnerGIDMap, &h.Hostname, &h.ExecLabel, &h.FileLabel, &h.Program} {
		text(c, field)
	}
	for _, field := range []*[]string{&h.LockFiles, &h.Dirs, &h.Args, &h.Env} {
		list(c, field, text)
	}
	for _, field := range []*[]int{&h.SpentFDs, &h.Attachments} {
		list(c, field, func(c *coder, fd *int) { number(c, fd) })
	}
}

func codeMount(c *coder, m *Mount) {
	number(c, &m.Kind)
	number(c, &m.Tree)
	number(c, &m.Attr)
	flag(c, &m.Create, &m.Optional, &m.Seal, &m.Guard, &m.Stored)
	number(c, &m.Mode, &m.ParentMode)
	text(c, &m.Source)
	text(c, &m.Target)
	list(c, &m.Options, codeOption)
	list(c, &m.Pins, text)
}

func codeOption(c *coder, o *Option) {
	text(c, &o.Key)
	text(c, &o.Value)
}

func codeRule(c *coder, r *Rule) {
	text(c, &r.Path)
	number(c, &r.File)
	number(c, &r.Access)
}

func (m *Message) code(c *coder) {
	number(c, &m.ParkedFD, &m.Spent, &m.Failure.Mount)
	number(c, &m.Failure.Errno)
	number(c, &m.Kind)
	number(c, &m.Number)
	number(c, &m.CPUMicros, &m.MaxRSSBytes)
	flag(c, &m.Attempts.Unrouted, &m.Attempts.Refused)
	for _, field := range []*string{&m.Text, &m.Failure.Text, &m.Failure.Step, &m.Failure.Subject} {
		text(c, field)
	}
}
