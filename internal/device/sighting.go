package device

import (
	"fmt"
	"slices"
)

// A Sighting is a GPU as its vendor's library shows it, in the same environment.
type Sighting struct {
	BusID string
	Model string
	UUID  string // of an NVIDIA GPU, as its variable spells it
	Minor *int   // of an NVIDIA GPU's device file, if NVML gave it
}

func (s Sighting) isOn(c card) bool { return c.BusID == s.BusID }

// BusID spells a PCI address as Linux does.
func BusID(domain, bus, slot, function uint32) string {
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, slot, function)
}

// Identify returns the devices that a library has shown, under the names that
// [Find] gives them.
func (h Host) Identify(v Vendor, seen []Sighting) ([]Device, error) {
	cards, err := h.identify(v, seen)
	if err != nil {
		return nil, err
	}
	if all := h.cards(v); !h.restricts(v) && len(all) > 0 && all[0].BusID != "" {
		granted := h.slurmGrant(all)
		cards = slices.DeleteFunc(cards, func(c card) bool {
			return len(granted) < len(all) && !slices.ContainsFunc(granted, func(g card) bool { return g.Name == c.Name })
		})
	} else if !h.restricts(v) {
		cards = h.slurmGrant(cards)
	}
	return devicesOf(cards), nil
}

func (h Host) identify(v Vendor, seen []Sighting) (cards []card, err error) {
	if v == NVIDIA {
		return h.nvidiaSeen(seen)
	}
	known := h.cards(v)
	if v == Intel {
		known = h.intelGrant(known) // for the tiles, which an address does not tell apart
	}
	for _, s := range seen {
		i := slices.IndexFunc(known, s.isOn)
		if i < 0 {
			return nil, fmt.Errorf("the GPU at %s is not among the granted render nodes in /%s", s.BusID, drmClass)
		}
		if c := known[i]; !slices.ContainsFunc(cards, s.isOn) {
			if s.Model != "" {
				c.Model = s.Model
			}
			cards = append(cards, c)
		}
	}
	return cards, nil
}
