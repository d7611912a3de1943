//go:build linux && !dragonmp_portable

package control

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
)

// AddressesAreFiles says whether a listener that is killed leaves something behind.
const AddressesAreFiles = false

func addressPrefix() string { return fmt.Sprintf("@dragonmp-%d-", os.Geteuid()) }

// NewAddress returns one for this process to listen at, and a folder that it must remove
// if there is one. Here it is in the abstract namespace, so there is no file to leave
// behind, and ends in a random number, so that no one can take it first.
func NewAddress(job uint32, post Post) (address, dir string, err error) {
	return fmt.Sprintf("%s%s-%016x", addressPrefix(), endpointName(job, post), rand.Uint64()), "", nil
}

// Endpoints lists those on this host that claim to be this user's. Only dialling one
// proves it.
func Endpoints() ([]Endpoint, error) {
	const listening = "00010000" // __SO_ACCEPTCON
	table, err := os.ReadFile("/proc/net/unix")
	var found []Endpoint
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) != 8 || fields[3] != listening {
			continue
		}
		// The kernel repeats a line if the table changes while it is read.
		if name, ours := strings.CutPrefix(fields[7], addressPrefix()); ours {
			if e, ok := parseEndpoint(fields[7], name); ok && !slices.Contains(found, e) {
				found = append(found, e)
			}
		}
	}
	return found, err
}
