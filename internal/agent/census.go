package agent

import "dragonmp.example/internal/control"

// serveCensus answers with zeros if the agent cannot list its descriptors.
func serveCensus(m *member) {
	census, _ := control.TakeCensus()
	_ = control.Send(m.conn, census) // if it has died, attend finds out
}
