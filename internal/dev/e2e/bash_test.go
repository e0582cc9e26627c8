package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// What bash gained after 4.2, by its NEWS file, as far as a script could use it.
var newerBash = map[string]*regexp.Regexp{
	"local -":              regexp.MustCompile(`\blocal -(\s|;|$)`),
	"a nameref":            regexp.MustCompile(`\b(local|declare|typeset|unset) -\w*[nI]`),
	"${name@operator}":     regexp.MustCompile(`\$\{[^}]*@[A-Za-z]\}`),
	"an option of wait":    regexp.MustCompile(`\bwait -[nfp]`),
	"mapfile -d":           regexp.MustCompile(`\b(mapfile|readarray) .*-\w*d`),
	"a negative subscript": regexp.MustCompile(`\w\[-\d+\]`),
	"-v on an element":     regexp.MustCompile(`\[ (! )?-v \w+\[`),
	"a newer variable":     regexp.MustCompile(`\b(EPOCHSECONDS|EPOCHREALTIME|SRANDOM|BASH_ARGV0)\b`),
	"a newer option":       regexp.MustCompile(`\b(inherit_errexit|localvar_\w+|globasciiranges)\b`),
	"an array that set -u refuses when it is empty": regexp.MustCompile(`[^+]"\$\{__gq_\w+\[@\]\}"`),
}

// Few machines have bash 4.2, so this reads the bash that tasks are given. `make test-bash` runs it under one.
func TestTasksAreGivenNothingNewerThanBash42(t *testing.T) {
	u := newUser(t, 1)
	u.write("env.sh", "true\n")
	u.write("job.slurm", "#!/bin/bash\ntrue\n")
	// The first task prints the functions that gpuqueue gave it, and the second its stand-in for srun.
	u.add("source ./env.sh",
		"if false; then conda activate ml; module load cuda; fi; true | true; true & declare -f #gq task",
		"#gq reset", `sbatch --wrap 'cat "$(command -v srun)"' --output tools`)
	u.drain(0)
	job, err := os.ReadFile("../../slurm/job.bash")
	u.must(err)

	helpers := u.do("logs", "1")
	u.contains(helpers, "__gq_fail", "__gq_source", "__gq_pipe", "__gq_collect", "__gq_conda", "module")
	u.contains(u.read("tools"), "srun")
	for _, line := range slices.Concat(strings.Split(helpers, "\n"), strings.Split(u.read("tools"), "\n"), strings.Split(string(job), "\n")) {
		for feature, pattern := range newerBash {
			if pattern.MatchString(line) {
				t.Errorf("bash 4.2 lacks %s: %s", feature, line)
			}
		}
	}
}

func TestSetUHoldsAgainAfterCondaAndModules(t *testing.T) {
	u := newUser(t, 1)
	u.must(os.MkdirAll(u.path("miniforge3/bin"), 0o755))
	u.must(os.MkdirAll(u.path("modules/init"), 0o755))
	u.must(os.WriteFile(u.path("miniforge3/bin/conda"), []byte("#!/bin/sh\necho 'conda() { : $UNBOUND; }'\n"), 0o755))
	u.write("modules/init/bash", "module() { : $UNBOUND; }\n")
	const report = "[[ -o nounset ]] && echo strict || echo lax #gq task"
	u.add("conda activate ml", "module load cuda", report, "#gq reset", "set -eu", "conda activate ml", "module load cuda", report)
	u.with("MODULESHOME=" + u.path("modules")).drain(0)
	u.equal("without set -u", u.do("logs", "1"), "lax\n")
	u.equal("with it", u.do("logs", "2"), "strict\n")
}
