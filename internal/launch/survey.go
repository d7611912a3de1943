package launch

import (
	"errors"
	"fmt"
	"time"

	"dragonmp.example/internal/agent"
	"dragonmp.example/internal/codec"
	"dragonmp.example/internal/control"
	"dragonmp.example/internal/overlay"
)

// serveSurveys lets dragonrun top see the job from this host, which may have none of its
// nodes, until stop is called. The job goes on without that if it must.
func (l *launcher) serveSurveys() (stop func()) {
	if control.AddressesAreFiles {
		return func() {} // no one would remove the file after a SIGKILL
	}
	address, _, err := control.NewAddress(l.job.ID, control.PostLauncher)
	var listener *control.Listener
	if err == nil {
		listener, err = control.Listen(address)
	}
	if err != nil {
		l.console.say("dragonrun top will see this job only from its nodes: %v", err)
		return func() {}
	}
	go listener.Serve(l.answerSurvey)
	return func() { _ = listener.Close() }
}

func (l *launcher) answerSurvey(conn *control.Conn) {
	conn.SetDeadline(time.Now().Add(control.JobSurveyPatience))
	hello, fds, err := control.Receive[control.Hello](conn)
	control.CloseAll(fds)
	if err == nil && !hello.Survey {
		err = errors.New("this is the address of a launcher, and not of an agent")
	}
	var s control.Survey
	if err == nil {
		s, err = l.survey()
	}
	s.Refusal = control.Refuse(err)
	agent.AnswerSurvey(conn, s)
}

// survey asks node 0, which is always a child of the launcher.
func (l *launcher) survey() (control.Survey, error) {
	reply, err := l.vertex.AskToward(0, overlay.Message{Survey: &struct{}{}})
	if err != nil {
		return control.Survey{}, fmt.Errorf("asking node 0: %w", err)
	}
	return codec.Unmarshal[control.Survey](reply.Data)
}
