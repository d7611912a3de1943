package fabrics

import (
	"net/netip"

	"dragonmp.example/internal/config"
	"dragonmp.example/internal/hsta"
	"dragonmp.example/internal/netconf"
	"dragonmp.example/internal/overlay"
)

// The overlay has an endpoint of its own, which no reset of the links' can disturb.
// Its buffers are one of this many shares of the limits.
const shares = 8

// Near returns this node's address on the network that the job prefers.
func Near(job overlay.Job) (netip.Addr, error) {
	if job.Loopback && job.Network == "" {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	addresses, err := netconf.Addresses(netconf.Options{Network: job.Network})
	if err != nil {
		return netip.Addr{}, err
	}
	return addresses[0], nil
}

// ForLinks opens the network for a node's links.
func ForLinks(job overlay.Job, near netip.Addr) (*hsta.Network, error) {
	if job.OverlayHSTA {
		return forJob(job, near, shares-1)
	}
	return forJob(job, near, shares)
}

// ForOverlay opens the network for a process's edges in the overlay.
func ForOverlay(job overlay.Job, near netip.Addr) (*hsta.Network, error) { return forJob(job, near, 1) }

func forJob(job overlay.Job, near netip.Addr, share int) (n *hsta.Network, err error) {
	all, err := LimitsOf(job)
	if err != nil {
		return nil, err
	}
	err = Find(Options{Site: job.Site, Env: job.FabricEnv, Near: near}, func(open hsta.Opener) (err error) {
		n, err = hsta.New(open, hsta.Limits{Receive: all.Receive / shares * share, Send: all.Send / shares * share})
		return err
	})
	return n, err
}

// LimitsOf returns the limits for all of one process's networks together.
func LimitsOf(job overlay.Job) (hsta.Limits, error) {
	settings, err := config.Load(job.Getenv)
	return hsta.Limits{Receive: settings.HSTAReceiveMiB << 20, Send: settings.HSTASendMiB << 20}, err
}
