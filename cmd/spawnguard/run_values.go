package main

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spawnguard/spawnguard/nsjail"
)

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

func parseNet(text string) (string, error) {
	if text != "none" && text != "host" {
		return "", errors.New("use none or host")
	}
	return text, nil
}

// parseLayer leaves unknown names for nsjail to refuse.
func parseLayer(text string) (nsjail.Layer, error) { return nsjail.Layer(text), nil }
