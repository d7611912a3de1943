package clusteragent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"dragonmp.example/internal/codec"
	"dragonmp.example/internal/control"
	"dragonmp.example/internal/overlay"
	"dragonmp.example/internal/top"
)

const (
	// surveysAtOnce bounds the descriptors that a survey takes.
	surveysAtOnce = 128
	// largestSurvey is well within a frame, whose overflow would end an edge of the tree.
	largestSurvey = 48 << 20
)

// surveyJob asks each node on a connection made for the purpose. That needs nothing of
// the shared memory, the links or the tree, which may be what is stuck, and its failure
// raises no suspicion.
func (n *node) surveyJob() control.Survey {
	<-n.joined
	nodes := n.agent.Nodes()
	s := control.Survey{Job: n.job.ID, Nodes: make([]control.NodeSurvey, len(nodes))}
	ctx, cancel := context.WithTimeout(n.stopped, control.JobSurveyPatience)
	defer cancel()
	var own, others errgroup.Group
	own.Go(func() error {
		s.Nodes[n.self.Index] = n.surveyNode()
		return nil
	})
	others.SetLimit(surveysAtOnce)
	for i, node := range nodes {
		if i == n.self.Index {
			continue
		}
		others.Go(func() (err error) {
			if n.agent.Lost(i) {
				s.Nodes[i] = control.NodeSurvey{Host: node.Host, Lost: true}
			} else if s.Nodes[i], err = n.askNode(ctx, i); err != nil {
				s.Nodes[i] = control.NodeSurvey{Host: node.Host, Silence: err.Error()}
			}
			return nil
		})
	}
	_, _ = own.Wait(), others.Wait() // neither fails
	return s
}

func (n *node) surveyNode() control.NodeSurvey {
	s := n.agent.Survey()
	n.ranks.addUnattached(&s)
	top.Measure(&s)
	return s
}

var errNoAnswer = errors.New("it did not answer in time")

func (n *node) askNode(ctx context.Context, index int) (s control.NodeSurvey, err error) {
	ctx, cancel := context.WithTimeout(ctx, control.NodeSurveyPatience)
	defer cancel()
	defer func() {
		if deadline, _ := ctx.Deadline(); err != nil && !time.Now().Before(deadline) {
			err = errNoAnswer
		}
	}()
	c, err := n.network.mesh.DialAside(ctx, index)
	if err != nil {
		return s, err
	}
	e := overlay.NewEdge(c)
	context.AfterFunc(ctx, e.Close)
	e.Send(overlay.Message{Survey: &struct{}{}})
	m, err := e.Receive()
	switch {
	case err != nil:
		return s, err
	case m.Error != "":
		return s, errors.New(m.Error)
	}
	return codec.Unmarshal[control.NodeSurvey](m.Data)
}

// answerNode is the other side of askNode.
func (n *node) answerNode(e *overlay.Edge) {
	defer e.Close()
	defer time.AfterFunc(control.JobSurveyPatience, e.Close).Stop()
	data, err := encodeSurvey(n.surveyNode())
	e.Send(overlay.Message{Data: data, Error: control.Refuse(err).Message})
	_, _ = e.Receive() // the asker closes first, once it has it all
}

// answerLauncher serves a top on a host that has no node.
func (n *node) answerLauncher(request overlay.Message) {
	data, err := encodeSurvey(n.surveyJob())
	n.vertex.Reply(request, overlay.Message{Data: data}, err)
}

func encodeSurvey[T any](survey T) ([]byte, error) {
	encoded, err := codec.Marshal(survey)
	if err != nil {
		return nil, err
	}
	if encoded.Len() > largestSurvey {
		return nil, fmt.Errorf("its description is over the limit of %d MiB", largestSurvey>>20)
	}
	return encoded.AppendTo(nil), nil
}

// addUnattached lists the ranks that have not used the library, or that only start the
// program, as a script does.
func (r *ranks) addUnattached(s *control.NodeSurvey) {
	listed := map[int]bool{}
	for _, p := range s.Processes {
		listed[p.PID] = true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.processes {
		if !listed[p.PID] && top.IsOwnChild(p.PID) {
			s.Processes = append(s.Processes, control.ProcessSurvey{Part: control.PartProgram, PID: p.PID})
		}
	}
}
