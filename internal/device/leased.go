package device

import (
	"os"
	"slices"
	"strings"
)

// EnvLeased lists the devices that are leased to a process, or to the one whose
// environment it inherited, with commas between their names.
const EnvLeased = "DRAGONMP_DEVICES"

// Leased returns the names in this process's [EnvLeased].
func Leased() []string {
	if list := os.Getenv(EnvLeased); list != "" {
		return strings.Split(list, ",")
	}
	return nil
}

// Names returns the name of each device.
func Names(devices []Device) (names []string) {
	for _, d := range devices {
		names = append(names, d.Name)
	}
	return names
}

// Confine returns the environment of a process that has a lease on the named devices.
func Confine(env []string, devices []Device, names []string) []string {
	leased := slices.DeleteFunc(slices.Clone(devices), func(d Device) bool { return !slices.Contains(names, d.Name) })
	set := append(Environment(leased), EnvLeased+"="+strings.Join(Names(leased), ","))
	return append(slices.DeleteFunc(slices.Clone(env), func(v string) bool {
		return slices.ContainsFunc(set, func(w string) bool { return nameOf(w) == nameOf(v) })
	}), set...)
}

// Unconfine is for a child that its parent's lease does not cover, as it is on another
// node or may outlive it. It puts this process's own grant in that lease's place.
func Unconfine(env []string) []string {
	if !slices.ContainsFunc(env, func(v string) bool { return nameOf(v) == EnvLeased }) {
		return env
	}
	confines := func(v string) bool {
		return slices.Contains([]string{EnvLeased, cudaVisible, cudaOrder, rocrVisible, hipVisible, gpuOrdinal, zeMask, zeHierarchy, zePCIOrder}, nameOf(v))
	}
	own := slices.DeleteFunc(os.Environ(), func(v string) bool { return !confines(v) })
	return append(slices.DeleteFunc(slices.Clone(env), confines), own...)
}

func nameOf(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}
