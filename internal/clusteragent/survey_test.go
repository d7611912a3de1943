package clusteragent

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"dragonmp.example/internal/control"
	"dragonmp.example/internal/shm"
)

func TestASurveyKeepsTheNodesThatFit(t *testing.T) {
	const lost, silent, nodes, fit = 3, 4, 300, 10
	answer, err := encodeSurvey(control.NodeSurvey{Machine: "m"})
	require.NoError(t, err)
	surveys := gather(make([]control.Node, nodes), 7, fit*int64(len(answer)), func(index int) ([]byte, error) {
		return answer, map[int]error{lost: shm.ErrNodeLost, silent: errNoAnswer}[index]
	})
	outcomes := map[string]int{}
	for _, s := range surveys {
		outcomes[s.Machine+s.Silence]++
	}
	assert.Equal(t, map[string]int{"m": fit, "": 1, errNoAnswer.Error(): 1, errNoRoom.Error(): nodes - fit - 2}, outcomes)
	assert.True(t, surveys[lost].Lost)
}
