package session

import (
	"errors"

	"dragonmp.example/internal/control"
)

// AgentCensus asks this node's agent what it holds.
func (s *Session) AgentCensus() (control.Census, error) {
	s.asking.Lock()
	defer s.asking.Unlock()
	if err := s.request(control.Request{Census: true}); err != nil {
		return control.Census{}, err
	}
	census, _, err := control.Receive[control.Census](s.conn)
	switch {
	case err != nil:
		return census, s.explainSilence(err)
	case census.Goroutines == 0:
		return census, errors.New("the agent could not list its descriptors; it may have none free")
	}
	return census, nil
}
