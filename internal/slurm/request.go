package slurm

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/sbatch"
	"gpuqueue/internal/text"
)

//go:embed job.bash
var jobBody string

// batchScript returns the script that sbatch is given for a job whose files are in dir.
func batchScript(job dispatch.Job, dir string) (string, error) {
	// Slurm counts time limits in whole minutes.
	limit := ""
	if job.Options.Time%time.Minute != 0 {
		limit = fmt.Sprintf("%.3f", job.Options.Time.Seconds())
	}
	p := job.Program
	var b strings.Builder
	b.WriteString("#!/usr/bin/env bash\n")
	for _, v := range []struct {
		name   string
		values []string
	}{
		{"dir", []string{dir}},
		{"workdir", []string{p.Dir}},
		{"log", []string{p.Log}},
		{"errlog", []string{cmp.Or(p.ErrLog, p.Log)}},
		{"vars", without(p.Env, "CUDA_VISIBLE_DEVICES=")},
		{"hide", []string{strconv.FormatBool(job.GPUs == 0 && !job.Options.NoMask)}},
		{"limit", []string{limit}},
		{"grace", []string{fmt.Sprintf("%.3f", max(job.Grace, time.Millisecond).Seconds())}},
	} {
		fmt.Fprintf(&b, "gq_%s=(", v.name)
		for _, value := range v.values {
			if strings.Contains(value, "\x00") {
				return "", fmt.Errorf("%q holds a NUL byte; remove it", value)
			}
			b.WriteString(" " + text.Quote(value))
		}
		b.WriteString(" )\n")
	}
	return b.String() + jobBody, nil
}

// sbatchArgs returns sbatch's arguments. Later ones win: the site's come first,
// then the task's, then those that the protocol depends on.
func sbatchArgs(job dispatch.Job, site []string, dir folder) []string {
	opts := job.Options
	args := []string{"--export=ALL", "--job-name=" + cmp.Or(opts.Name, fmt.Sprintf("gpuqueue-%d", job.Task))}
	site, gres := sbatch.CutGres(site)
	args = append(args, site...)
	if opts.Time > 0 {
		args = append(args, fmt.Sprintf("--time=%d", (opts.Time+time.Minute-1)/time.Minute))
	}
	own, ownGres := sbatch.CutGres(opts.Sbatch)
	args = append(args, own...)

	// The site's --gres may name a type of GPU, but the count is the task's.
	kind := ""
	if i := slices.IndexFunc(gres, sbatch.IsGPU); i >= 0 {
		if g, _ := sbatch.ParseGres(gres[i]); g.Kind != "" {
			kind = g.Kind + ":"
		}
	}
	gres = slices.DeleteFunc(gres, sbatch.IsGPU)
	asksItself := slices.ContainsFunc(ownGres, sbatch.IsGPU) || slices.ContainsFunc(ownGres, sbatch.IsShare) || sbatch.FindFlag(own, sbatch.GPUCountFlags...) != ""
	if job.GPUs != 1 || asksItself { // the site's part of a GPU stands only for a task's one GPU
		gres = slices.DeleteFunc(gres, sbatch.IsShare)
	}
	gres = append(gres, ownGres...)
	switch {
	case job.GPUs == 0 || asksItself || slices.ContainsFunc(gres, sbatch.IsShare):
	case sbatch.FindFlag(args, "nodes", "ntasks") != "":
		args = append(args, fmt.Sprintf("--gpus=%s%d", kind, job.GPUs)) // --gres would count per node
	default:
		gres = append(gres, fmt.Sprintf("gpu:%s%d", kind, job.GPUs))
	}
	if len(gres) > 0 {
		args = append(args, "--gres="+strings.Join(gres, ","))
	}
	said := literalPattern(dir.path(saidFile))
	return append(args, "--parsable", "--no-requeue", "--chdir="+job.Program.Dir,
		"--open-mode=append", "--output="+said, "--error="+said, dir.path(batchFile))
}

// checkArgs refuses options under which one sbatch call would not be one job that squeue shows.
func checkArgs(args []string) error {
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		return fmt.Errorf("%q is not an option of sbatch", args[0])
	}
	if name := sbatch.FindFlag(args, "array", "clusters", "wait", "wrap", "test-only", "quiet"); name != "" {
		return fmt.Errorf("gpuqueue could not follow a job submitted with %s; leave it out", name)
	}
	return nil
}

// literalPattern returns the --output pattern that names path. A backslash
// anywhere in a pattern turns % off.
func literalPattern(path string) string {
	if strings.Contains(path, `\`) {
		return strings.ReplaceAll(path, `\`, `\\`)
	}
	return strings.ReplaceAll(path, "%", "%%")
}

// slurmEnviron drops the variables that would hide jobs from squeue or scancel,
// change what a job is, or pass for facts about the new job.
func slurmEnviron(environ []string) []string {
	environ = without(environ, "SQUEUE_", "SCANCEL_", "CUDA_VISIBLE_DEVICES=", "SBATCH_ARRAY_INX=",
		"SBATCH_CLUSTERS=", "SBATCH_WAIT=", "SBATCH_GRES=", "SBATCH_GPUS")
	if getenv(environ, "SLURM_JOB_ID") == "" {
		return environ
	}
	// The runner is itself in a job.
	return slices.DeleteFunc(environ, func(v string) bool {
		return strings.HasPrefix(v, "SLURM_") && !strings.HasPrefix(v, "SLURM_CONF") && !strings.HasPrefix(v, "SLURM_JWT=")
	})
}

func without(environ []string, prefixes ...string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(v string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(v, p) })
	})
}

func getenv(environ []string, name string) string {
	for _, v := range slices.Backward(environ) {
		if value, ok := strings.CutPrefix(v, name+"="); ok {
			return value
		}
	}
	return ""
}
