package gateway

// Lose settles the loss of another node, whose processes are all dead. Nothing more
// may arrive from it. Lose does not wait, and a second call does nothing.
func (g *Gateway) Lose(node int) {
	if node == int(g.self) || node < 0 || node >= len(g.nodes) {
		return
	}
	g.node.MarkLost(uint32(node))
}
