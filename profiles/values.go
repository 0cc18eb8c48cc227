package profiles

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
)

// A kind is a type of value that a field can hold.
type kind[T any] struct {
	spelling
	parse func(text string, r *reading) (T, error)
	// format is for a value that fmt does not print as parse takes it.
	format func(T) string
}

func (k kind[T]) text(value T) string {
	if k.format != nil {
		return k.format(value)
	}
	return fmt.Sprint(value)
}

// A spelling is how values are written.
type spelling struct {
	schema schema
	// commas lets one flag give several values.
	commas bool
	// inMilliseconds says that a file has a number where a flag has a duration.
	inMilliseconds bool
}

// A reading is what the words of a Grant depend on.
type reading struct {
	origin
	// base is where a file's relative paths start. It is empty for flags.
	base string
	// shared, unless nil, is told of each path that is shared.
	shared func(path string)
	warn   func(message string)
}

var (
	path       = kind[string]{spelling{schema: aText}, readPath, nil}
	program    = kind[string]{spelling{schema: aText, commas: true}, readProgram, nil}
	word       = kind[string]{spelling{schema: aText}, plain(nonEmpty), nil}
	setupName  = kind[string]{spelling{schema: schema{Type: "string", Pattern: setupNamePattern}, commas: true}, plain(parseSetupName), nil}
	homeName   = kind[string]{spelling{schema: setupName.schema}, plain(parseHomeName), nil}
	login      = kind[string]{spelling{schema: aText}, plain(parseLogin), nil}
	variable   = kind[string]{spelling{schema: schema{Type: "string", Pattern: `^[^=\s]+(=|$)`}}, readVariable, nil}
	host       = kind[string]{spelling{schema: schema{Type: "string", Pattern: `^[^/@,\s]+$`}, commas: true}, plain(parseHost), nil}
	credential = kind[string]{spelling{schema: schema{Type: "string", Pattern: `^[^=\s]+=[^/@,\s]+$`}}, plain(parseCredential), nil}
	port       = kind[uint16]{spelling{schema: upTo(math.MaxUint16), commas: true}, plain(parsePort), nil}
	yes        = kind[bool]{spelling{schema: schema{Type: "boolean"}}, plain(strconv.ParseBool), nil}
	count      = kind[int]{spelling{schema: upTo(math.MaxInt32)}, plain(parseCount), nil}
	size       = kind[int64]{spelling{schema: aNumeral}, plain(parseSize), formatSize}
	cores      = kind[float64]{spelling{schema: schema{Type: "number"}}, plain(parseCPUs), nil}
	duration   = kind[time.Duration]{spelling{schema: upTo(9e12), inMilliseconds: true}, plain(parseDuration), nil}
	identity   = kind[*nsjail.User]{spelling{schema: aNumeral}, plain(parseUser), func(u *nsjail.User) string { return fmt.Sprintf("%d:%d", u.UID, u.GID) }}
)

// plain is for a value that means the same wherever it is written.
func plain[T any](parse func(string) (T, error)) func(string, *reading) (T, error) {
	return func(text string, _ *reading) (T, error) { return parse(text) }
}

func choice[T ~string](choices ...T) kind[T] {
	s := spelling{schema: schema{Type: "string"}, commas: true}
	for _, c := range choices {
		s.schema.Enum = append(s.schema.Enum, string(c))
	}
	return kind[T]{s, func(text string, _ *reading) (T, error) {
		if !slices.Contains(choices, T(text)) {
			return "", fmt.Errorf("it is %.80q; use one of %q", text, choices)
		}
		return T(text), nil
	}, nil}
}

// nonEmpty keeps an unset shell variable from switching a flag off.
func nonEmpty(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

func readPath(text string, r *reading) (string, error) {
	path, err := r.absolute(text)
	if err != nil {
		return "", err
	}
	switch _, err := os.Stat(path); {
	case err == nil, r.lenient && r.base != "":
	case r.lenient:
		r.warn(path + " does not exist, and is passed over until it does")
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("it names %s, which does not exist", path)
	default:
		return "", err
	}
	return path, nil
}

// possibleFile need not exist.
var possibleFile = kind[string]{path.spelling, func(text string, r *reading) (string, error) { return r.absolute(text) }, nil}

// neededFile is never passed over.
var neededFile = kind[string]{path.spelling, func(text string, r *reading) (string, error) {
	return readPath(text, &reading{origin: origin{lenient: r.lenient && r.base != ""}, base: r.base})
}, nil}

// shared is a path that the command gets to see.
func shared(as string) kind[string] {
	return kind[string]{path.spelling, func(text string, r *reading) (string, error) {
		if text == "" {
			return "", fmt.Errorf("a %s path cannot be empty", as)
		}
		path, err := readPath(text, r)
		if r.shared != nil {
			r.shared(path)
		}
		return path, err
	}, nil}
}

// readProgram keeps a name, and makes a path absolute.
func readProgram(text string, r *reading) (string, error) {
	if strings.Contains(text, "/") {
		return r.absolute(text)
	}
	if text != strings.TrimSpace(text) {
		return "", fmt.Errorf("%.80q starts or ends with a space", text)
	}
	return nonEmpty(text)
}

// readVariable takes a space in a file for a typing mistake. A flag may have to
// pass on whatever name a client has set.
func readVariable(text string, r *reading) (string, error) {
	if name, _, _ := strings.Cut(text, "="); name == "" || r.base != "" && strings.ContainsAny(name, " \t\r\n") {
		return "", fmt.Errorf("it takes NAME or NAME=VALUE, not %.80q", name)
	}
	return text, nil
}

func formatSize(bytes int64) string {
	unit := ""
	for _, larger := range []string{"K", "M", "G", "T"} {
		if bytes%kib == 0 {
			bytes, unit = bytes/kib, larger
		}
	}
	return fmt.Sprint(bytes, unit)
}

// parseSize reads a number of bytes, with units in powers of 1024.
func parseSize(text string) (int64, error) {
	number := strings.TrimSuffix(strings.ToUpper(text), "B")
	unit := 1.0
	for power, letter := range []string{"K", "M", "G", "T"} {
		if digits, found := strings.CutSuffix(strings.TrimSuffix(number, "I"), letter); found {
			number, unit = digits, math.Pow(1024, float64(power+1))
			break
		}
	}
	value, ok := parseDecimal(number)
	if size := value * unit; ok && size >= 1 && size < math.MaxInt64 {
		return int64(size), nil
	}
	return 0, errors.New("use a size such as 512M or 2G")
}

// parseDecimal takes plain digits and a point, unlike strconv's many spellings.
func parseDecimal(text string) (float64, bool) {
	value, err := strconv.ParseFloat(text, 64)
	return value, err == nil && strings.Trim(text, "0123456789.") == ""
}

// parseDuration takes a bare number as seconds, as timeout(1) does.
func parseDuration(text string) (time.Duration, error) {
	if _, bare := parseDecimal(text); bare {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return 0, errors.New("use a positive duration such as 500ms, 5s or 2m")
	}
	return duration, nil
}

func parseCPUs(text string) (float64, error) {
	if cpus, ok := parseDecimal(text); ok && cpus >= 0.01 && cpus <= 1<<16 {
		return cpus, nil
	}
	return 0, errors.New("use a number of cores from 0.01 up, such as 0.5 or 2")
}

func parseCount(text string) (int, error) {
	count, err := strconv.ParseUint(text, 10, 31)
	if err != nil || count == 0 {
		return 0, errors.New("use a positive whole number")
	}
	return int(count), nil
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("use a port from 1 to 65535")
	}
	return uint16(port), nil
}

// parseUser gives a UID with no GID the group of the same number.
func parseUser(text string) (*nsjail.User, error) {
	user, group, hasGroup := strings.Cut(text, ":")
	if !hasGroup {
		group = user
	}
	uid, userErr := strconv.ParseUint(user, 10, 32)
	gid, groupErr := strconv.ParseUint(group, 10, 32)
	if userErr != nil || groupErr != nil {
		return nil, errors.New("use numbers, such as 1000 or 1000:100")
	}
	return &nsjail.User{UID: uint32(uid), GID: uint32(gid)}, nil
}
