package device

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// intelCards are in Level Zero's order: by PCI address, with a GPU that is part of
// the processor after the others.
func (h Host) intelCards() []card {
	var discrete, integrated []card
	for _, c := range h.renderCards(Intel) {
		if c.tiles = 1; strings.HasPrefix(c.BusID, "0000:00:02.") {
			integrated = append(integrated, c)
			continue
		}
		dir := filepath.Join(drmClass, c.Name, "device")
		c.tiles = max(1, len(h.numbered(dir, "tile"))) // as the xe driver has them
		for _, n := range h.numbered(filepath.Join(dir, "drm"), "card") {
			c.tiles = max(c.tiles, len(h.numbered(filepath.Join(dir, "drm", fmt.Sprint("card", n), "gt"), "gt"))) // as i915 does
		}
		discrete = append(discrete, c)
	}
	return number(append(discrete, integrated...))
}

// intelGrant reads a mask of cards, or of CARD.TILE, in the composite hierarchy, and
// of tiles counted across the cards in the others. A card is one device, whose
// selector keeps to the granted tiles.
func (h Host) intelGrant(cards []card) (granted []card) {
	mask := h.getenv(zeMask)
	if mask == "" || mask == "default" {
		return cards
	}
	items, composite, flat := entries(mask), h.getenv(zeHierarchy) == zeComposite, 0
	for i, c := range cards {
		var tiles []string
		for t := range c.tiles {
			tile := fmt.Sprintf("%d.%d", i, t)
			if composite && (slices.Contains(items, tile) || slices.Contains(items, c.Selector)) ||
				!composite && slices.Contains(items, strconv.Itoa(flat)) {
				tiles = append(tiles, tile)
			}
			flat++
		}
		if len(tiles) < c.tiles {
			c.Selector = strings.Join(tiles, ",")
		}
		if len(tiles) > 0 {
			granted = append(granted, c)
		}
	}
	return granted
}
