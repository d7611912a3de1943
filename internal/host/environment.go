package host

import (
	"os"
	"slices"
	"strings"
)

// ownVariables describe a host, or a login to it. A trailing * matches any ending.
var ownVariables = []string{
	"HOSTNAME", "HOST", "DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "KRB5CCNAME",
	"SSH_AUTH_SOCK", "SSH_AGENT_PID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "XDG_RUNTIME_DIR", "XDG_SESSION_*",
	"SLURMD_NODENAME", "SLURM_NODEID", "SLURM_CPUS_ON_NODE", "SLURM_GPUS_ON_NODE", "SLURM_TOPOLOGY_ADDR*", "PBS_NODENUM",
}

// deviceVariables are the host's own only where a scheduler has set them.
var deviceVariables = []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"}

// folderVariables keep their values if this host has those folders.
var folderVariables = []string{"HOME", "TMPDIR"}

// Localize returns an environment from another host, with this process's values in
// place of those that would be wrong here.
func Localize(env []string) []string {
	own := slices.Clone(ownVariables)
	if os.Getenv("SLURM_JOB_ID") != "" || os.Getenv("PBS_JOBID") != "" {
		own = append(own, deviceVariables...)
	}
	for _, v := range env {
		if name, folder, _ := strings.Cut(v, "="); slices.Contains(folderVariables, name) {
			if _, err := os.Stat(folder); err != nil {
				own = append(own, name)
			}
		}
	}
	isOwn := func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return slices.ContainsFunc(own, func(pattern string) bool {
			prefix, open := strings.CutSuffix(pattern, "*")
			return name == pattern || open && strings.HasPrefix(name, prefix)
		})
	}
	return append(slices.DeleteFunc(slices.Clone(env), isOwn), slices.DeleteFunc(os.Environ(), func(v string) bool { return !isOwn(v) })...)
}
