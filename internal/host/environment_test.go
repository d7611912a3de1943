package host

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLocalize(t *testing.T) {
	for name, value := range map[string]string{
		"HOSTNAME": "here", "TMPDIR": "/here", "HOME": "/here", "CUDA_VISIBLE_DEVICES": "here", "SLURM_JOB_ID": "", "PBS_JOBID": "",
	} {
		t.Setenv(name, value)
	}
	theirs := []string{"A=b=c", "HOSTNAME=there", "XDG_SESSION_ID=there", "TMPDIR=/no/such/folder", "HOME=/", "CUDA_VISIBLE_DEVICES=0"}
	env := Localize(theirs)
	assert.Subset(t, env, []string{"A=b=c", "HOSTNAME=here", "TMPDIR=/here", "HOME=/", "CUDA_VISIBLE_DEVICES=0"})
	for _, gone := range []string{"HOSTNAME=there", "XDG_SESSION_ID=there", "TMPDIR=/no/such/folder", "HOME=/here"} {
		assert.NotContains(t, env, gone)
	}
	t.Setenv("SLURM_JOB_ID", "1")
	assert.Contains(t, Localize(theirs), "CUDA_VISIBLE_DEVICES=here")
}
