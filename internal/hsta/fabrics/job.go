package fabrics

import (
	"net/netip"

	"dragonmp.example/internal/config"
	"dragonmp.example/internal/hsta"
	"dragonmp.example/internal/overlay"
)

// The overlay has an endpoint of its own, which no reset of the links' can disturb.
// Its buffers come out of the same limits, which are divided into this many shares.
const shares = 8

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
	limits, err := limitsOf(job, share)
	if err != nil {
		return nil, err
	}
	err = Find(Options{Site: job.Site, Env: job.FabricEnv, Near: near}, func(open hsta.Opener) (err error) {
		n, err = hsta.New(open, limits)
		return err
	})
	return n, err
}

func limitsOf(job overlay.Job, share int) (hsta.Limits, error) {
	settings, err := config.Load(job.Getenv)
	perMiB := 1 << 20 / shares * share
	return hsta.Limits{Receive: settings.HSTAReceiveMiB * perMiB, Send: settings.HSTASendMiB * perMiB}, err
}
