package proxy

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const maxHeadBytes = 64 << 10

// A head is an HTTP/1 start line with its header fields.
type head struct {
	start  string
	fields []field
}

type field struct{ name, value string }

// readLine reads a line of at most *budget bytes, and charges it to the budget.
func readLine(reader *bufio.Reader, budget *int) (string, error) {
	var line []byte
	for more := true; more; {
		part, isPrefix, err := reader.ReadLine()
		if err != nil {
			return "", err
		}
		if *budget -= len(part) + 1; *budget < 0 {
			return "", fmt.Errorf("the header is larger than %d KiB", maxHeadBytes>>10)
		}
		line, more = append(line, part...), isPrefix
	}
	if slices.ContainsFunc(line, func(b byte) bool { return b < ' ' && b != '\t' }) {
		return "", errors.New("the header holds a control character")
	}
	return string(line), nil
}

func readHead(reader *bufio.Reader) (*head, error) {
	budget := maxHeadBytes
	start, err := readLine(reader, &budget)
	if err != nil {
		return nil, err
	}
	h := &head{start: start}
	for {
		line, err := readLine(reader, &budget)
		if err != nil || line == "" {
			return h, err
		}
		name, value, found := strings.Cut(line, ":")
		if !found || !isToken(name) {
			return nil, errors.New("a header line is not NAME: VALUE")
		}
		h.add(name, strings.Trim(value, " \t"))
	}
}

func isToken(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return !isAlphanumeric(r) && !strings.ContainsRune("!#$%&'*+-.^_`|~", r)
	})
}

func (h *head) add(name, value string) { h.fields = append(h.fields, field{name, value}) }

func (h *head) values(name string) []string {
	var values []string
	for _, f := range h.fields {
		if strings.EqualFold(f.name, name) {
			values = append(values, f.value)
		}
	}
	return values
}

func (h *head) remove(names ...string) {
	h.fields = slices.DeleteFunc(h.fields, func(f field) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(f.name, name) })
	})
}

// setConnection replaces the fields that concern only one hop.
func (h *head) setConnection(value string) {
	h.remove("Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization")
	h.add("Connection", value)
}

// status returns a response's code.
func (h *head) status() string {
	_, rest, _ := strings.Cut(h.start, " ")
	code, _, _ := strings.Cut(rest, " ")
	return code
}

func (h *head) write(w io.Writer) error {
	text := []byte(h.start + "\r\n")
	for _, f := range h.fields {
		text = fmt.Appendf(text, "%s: %s\r\n", f.name, f.value)
	}
	_, err := w.Write(append(text, "\r\n"...))
	return err
}

const chunked = -1

// bodyLength returns the length of a request's body, or chunked. It refuses
// whatever the next hop might measure differently, and so take part of the body
// for a request that was never checked.
func (h *head) bodyLength() (int64, error) {
	encodings, lengths := h.values("Transfer-Encoding"), h.values("Content-Length")
	switch {
	case len(encodings)+len(lengths) == 0:
		return 0, nil
	case len(encodings)+len(lengths) > 1:
	case len(lengths) == 1:
		if length, err := strconv.ParseUint(lengths[0], 10, 63); err == nil {
			return int64(length), nil
		}
	case strings.ToLower(encodings[0]) == "chunked" && strings.HasSuffix(h.start, "HTTP/1.1"):
		return chunked, nil
	}
	return 0, errors.New("the length of the body is ambiguous")
}

// copyBody copies one request body. It writes the framing of chunks anew,
// without extensions and trailers.
func copyBody(dst io.Writer, src *bufio.Reader, length int64) error {
	if length != chunked {
		_, err := io.CopyN(dst, src, length)
		return err
	}
	for {
		budget := maxHeadBytes
		line, err := readLine(src, &budget)
		if err != nil {
			return err
		}
		digits, _, _ := strings.Cut(line, ";")
		size, err := strconv.ParseUint(strings.TrimSpace(digits), 16, 63)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(dst, "%x\r\n", size); err != nil {
			return err
		}
		if _, err := io.CopyN(dst, src, int64(size)); err != nil {
			return err
		}
		for line != "" {
			if line, err = readLine(src, &budget); err != nil {
				return err
			}
		}
		if _, err := io.WriteString(dst, "\r\n"); err != nil || size == 0 {
			return err
		}
	}
}
