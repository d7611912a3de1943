package config

import (
	"strconv"
	"strings"
	"time"
)

// A value is a field of Settings that can be set from text.
type value interface {
	// set stores text, which is trimmed, and reports whether it was valid.
	// Explicit is false when text is the default, which alone may be empty.
	set(text string, explicit bool) bool
	// allowed completes the sentence "it must be".
	allowed() string
	// String spells the stored value in a way that set accepts.
	String() string
}

type mode interface {
	~uint8
	String() string
}

// An enumValue takes the name of one of the modes below count.
type enumValue[M mode] struct {
	p     *M
	count M
}

func enum[M mode](p *M, count M) value { return enumValue[M]{p, count} }

func (v enumValue[M]) set(text string, _ bool) bool {
	for m := range v.count {
		if strings.EqualFold(text, m.String()) {
			*v.p = m
			return true
		}
	}
	return false
}

func (v enumValue[M]) allowed() string {
	var names []string
	for m := range v.count - 1 {
		names = append(names, m.String())
	}
	return strings.Join(names, ", ") + " or " + (v.count - 1).String()
}

func (v enumValue[M]) String() string { return (*v.p).String() }

type boolValue struct{ p *bool }

func (v boolValue) set(text string, _ bool) bool {
	switch strings.ToLower(text) {
	case "true", "1", "yes", "on":
		*v.p = true
	case "false", "0", "no", "off":
		*v.p = false
	default:
		return false
	}
	return true
}

func (boolValue) allowed() string  { return "true or false (also 1 or 0, yes or no, on or off)" }
func (v boolValue) String() string { return strconv.FormatBool(*v.p) }

// A switchValue is on for any text but "false", even "0". That is Dragon's
// rule, and job scripts written for it must keep their meaning.
type switchValue struct{ p *bool }

func (v switchValue) set(text string, _ bool) bool {
	*v.p = !strings.EqualFold(text, "false")
	return true
}

func (switchValue) allowed() string  { return "false, or anything else for true" }
func (v switchValue) String() string { return strconv.FormatBool(*v.p) }

type percentValue struct{ p *float64 }

func (v percentValue) set(text string, _ bool) bool {
	number, rest := cutDecimal(text)
	percent, err := strconv.ParseFloat(number, 64)
	if rest = strings.TrimSpace(rest); err != nil || percent > 100 || (rest != "" && rest != "%") {
		return false
	}
	*v.p = percent
	return true
}

func (percentValue) allowed() string  { return "a percentage from 0 to 100" }
func (v percentValue) String() string { return strconv.FormatFloat(*v.p, 'f', -1, 64) + "%" }

type sizeValue struct {
	p     *int64
	least int64
}

func (v sizeValue) set(text string, _ bool) (ok bool) {
	*v.p, ok = parseSize(text)
	return ok && *v.p >= v.least
}

func (v sizeValue) allowed() string {
	if v.least > 0 {
		return "a size of at least " + formatExact(v.least) + ", such as 1.5GiB"
	}
	return "a size below 8 EiB, such as 0, 600MB or 1.5GiB"
}

func (v sizeValue) String() string { return formatExact(*v.p) }

type poolValue struct {
	p        *PoolSize
	variable string
}

func (v poolValue) set(text string, explicit bool) bool {
	n, ok := parseSize(text)
	if !ok || n < minPoolBytes || n > maxPoolBytes {
		return false
	}
	*v.p = PoolSize{Bytes: n, Explicit: explicit, Variable: v.variable}
	return true
}

func (poolValue) allowed() string {
	return "a size from " + formatExact(minPoolBytes) + " to " + formatExact(maxPoolBytes) + ", such as 16G"
}

func (v poolValue) String() string { return formatExact(v.p.Bytes) }

// maxCount keeps a table with that many entries within reason.
const maxCount = 1 << 24

type countValue struct{ p *int }

func (v countValue) set(text string, _ bool) bool {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || n < 1 || n > maxCount {
		return false
	}
	*v.p = int(n)
	return true
}

func (countValue) allowed() string  { return "a whole number from 1 to " + strconv.Itoa(maxCount) }
func (v countValue) String() string { return strconv.Itoa(*v.p) }

// maxSeconds is some thirty years, so a few timeouts can be added up without overflow.
const maxSeconds = 1e9

type secondsValue struct {
	p     *time.Duration
	least time.Duration
}

func (v secondsValue) set(text string, _ bool) bool {
	number, unit := cutDecimal(text)
	if unit = strings.TrimSpace(unit); unit != "" && !strings.EqualFold(unit, "s") {
		return false
	}
	d, err := time.ParseDuration(number + "s")
	if err != nil || d < v.least || d > maxSeconds*time.Second {
		return false
	}
	*v.p = d
	return true
}

func (v secondsValue) allowed() string {
	return "a number of seconds from " + formatSeconds(v.least) + " to " + formatSeconds(maxSeconds*time.Second)
}

func (v secondsValue) String() string { return formatSeconds(*v.p) + " s" }

func formatSeconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) }

// A choiceValue takes one of a few words, and stores it as choices spells it.
type choiceValue struct {
	p       *string
	choices []string
}

func (v choiceValue) set(text string, _ bool) bool {
	for _, choice := range v.choices {
		if strings.EqualFold(text, choice) {
			*v.p = choice
			return true
		}
	}
	return false
}

func (v choiceValue) allowed() string { return strings.Join(v.choices, " or ") }
func (v choiceValue) String() string  { return *v.p }

type textValue struct{ p *string }

func (v textValue) set(text string, _ bool) bool {
	*v.p = text
	return true
}

func (textValue) allowed() string  { return "any text" }
func (v textValue) String() string { return *v.p }
