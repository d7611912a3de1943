package pool

import "dragonmp.example/internal/poolworker"

// headingFor tells the workers of a traced job where a shipment lies in its call.
// Otherwise one heading serves the whole call, and a worker parses it once.
func (c *call) headingFor(s *shipment) []byte {
	if c.pool.session.Trace == nil {
		return c.heading
	}
	return poolworker.Heading{Signature: c.def.Signature, Timeout: c.timeout, First: s.first, Name: c.def.Name}.Append(nil)
}
