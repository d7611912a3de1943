package session

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"dragonmp.example/internal/control"
)

// envDefaults lists the variables that a process was given by default, such as
// a pool worker's GOMAXPROCS. They do not pass to its children, which have
// shares of their own.
const envDefaults = "DRAGONMP_DEFAULTS"

// childEnvironment is inherited with extra on top, and defaults for what is
// still unset or empty.
func childEnvironment(inherited, extra, defaults []string) []string {
	given := strings.Fields(lookup(inherited, envDefaults))
	env := slices.DeleteFunc(slices.Clone(inherited), func(v string) bool { return slices.Contains(given, v) })
	env = without(env, envDefaults)
	for _, v := range extra {
		env = append(without(env, nameOf(v)), v)
	}
	var applied []string
	for _, v := range defaults {
		if lookup(env, nameOf(v)) == "" {
			env, applied = append(without(env, nameOf(v)), v), append(applied, v)
		}
	}
	if len(applied) > 0 {
		env = append(env, envDefaults+"="+strings.Join(applied, " "))
	}
	// The race detector otherwise sleeps for a second as each child exits.
	if options := lookup(env, "GORACE"); raceEnabled && !strings.Contains(options, "atexit_sleep_ms") {
		env = append(without(env, "GORACE"), "GORACE="+strings.TrimSpace(options+" atexit_sleep_ms=0"))
	}
	return env
}

// withTestCoverage has a test binary's children write their counts where it will add them up.
func withTestCoverage(env []string) []string {
	for _, arg := range os.Args {
		if folder, found := strings.CutPrefix(arg, control.TestCoverageFlag); found && folder != "" && token == "" {
			env = append(without(env, control.EnvCoverage), control.EnvCoverage+"="+folder)
		}
	}
	return env
}

// anchorFolders makes the folders for a child's profile and coverage independent of
// where it starts. It refuses one for profiles now, and not when the work is done.
func anchorFolders(env []string) ([]string, error) {
	for _, name := range []string{control.EnvCPUProfile, control.EnvCoverage} {
		if folder := lookup(env, name); folder != "" && !filepath.IsAbs(folder) {
			if folder, err := filepath.Abs(folder); err == nil {
				env = append(without(env, name), name+"="+folder)
			}
		}
	}
	folder := lookup(env, control.EnvCPUProfile)
	if folder == "" {
		return env, nil
	}
	err := os.MkdirAll(folder, 0o777)
	if err == nil {
		err = unix.Access(folder, unix.W_OK)
	}
	if err != nil {
		return nil, fmt.Errorf("%s=%s: %w; name a folder that can be written, or unset it", control.EnvCPUProfile, folder, err)
	}
	return env, nil
}

// UserSet reports whether a variable has a value that children will inherit.
func UserSet(name string) bool {
	return lookup(childEnvironment(os.Environ(), nil, nil), name) != ""
}

func nameOf(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

func lookup(env []string, name string) string {
	for _, v := range env {
		if found, value, _ := strings.Cut(v, "="); found == name {
			return value
		}
	}
	return ""
}

func without(env []string, name string) []string {
	return slices.DeleteFunc(env, func(v string) bool { return nameOf(v) == name })
}
