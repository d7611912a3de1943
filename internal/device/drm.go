package device

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

const (
	renderDir    = "dev/dri"
	renderPrefix = "renderD"
	drmClass     = "sys/class/drm"
)

var pciVendors = map[Vendor]string{AMD: "0x1002", Intel: "0x8086"}

// renderCards lists a vendor's render nodes in PCI order.
func (h Host) renderCards(v Vendor) (cards []card) {
	for _, minor := range h.minors(renderDir, renderPrefix) {
		name := renderPrefix + strconv.Itoa(minor)
		if h.read(drmClass, name, "device/vendor") != pciVendors[v] {
			continue
		}
		c := card{Device: Device{Name: name, Vendor: v, Model: h.read(drmClass, name, "device/product_name")}}
		if target, err := os.Readlink(filepath.Join(h.root, drmClass, name, "device")); err == nil {
			c.BusID = filepath.Base(target)
		}
		cards = append(cards, c)
	}
	slices.SortStableFunc(cards, byBus)
	return cards
}
