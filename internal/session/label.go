package session

import (
	"cmp"
	"fmt"
)

// Label names an object for people, by its kind, node, index and generation.
func Label(h Handle) string {
	return fmt.Sprintf("%s#%d.%d.%d", cmp.Or(KindName(h.Kind), "Object"), h.Node, h.ID, h.Gen)
}
