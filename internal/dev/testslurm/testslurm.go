// Package testslurm starts a real Slurm cluster on loopback, for tests.
package testslurm

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A Cluster is munged, slurmctld and one slurmd for each of the nodes n1, n2, ...
// A node has 16 CPUs and 8 pretend GPUs of type K20. The default partition is
// "p"; a job in the partition "urgent" pre-empts those in "p".
type Cluster struct {
	// Env is what a process must add to its environment to reach the cluster.
	Env []string

	t          testing.TB
	dir        string
	daemons    []*exec.Cmd
	controller *exec.Cmd // nil while it is stopped
}

// Start returns a cluster whose nodes are idle, and removes it when the test
// ends. Settings are further lines for slurm.conf, such as "MinJobAge=2".
// The test is skipped where Slurm cannot run.
func Start(t testing.TB, nodes int, settings ...string) *Cluster {
	t.Helper()
	for _, name := range []string{"munged", "slurmctld", "slurmd", "sbatch", "squeue", "scancel", "scontrol", "sinfo"} {
		if program(name) == "" {
			t.Skipf("%s is missing: install slurmctld, slurmd, slurm-client and munge", name)
		}
	}
	account, err := user.Current()
	if err != nil {
		t.Skipf("Slurm needs a passwd entry for its user: %v", err)
	}
	// The daemons listen on whatever the host's name resolves to.
	host, _ := os.Hostname()
	addr, err := net.ResolveIPAddr("ip4", host)
	if err != nil || !addr.IP.IsLoopback() {
		t.Skipf("Slurm would listen beyond loopback: map %s to 127.0.0.1 in /etc/hosts", host)
	}

	// Not t.TempDir: the paths of sockets must be short.
	dir, err := os.MkdirTemp("", "slurm")
	must(t, err)
	c := &Cluster{Env: []string{"SLURM_CONF=" + filepath.Join(dir, "slurm.conf")}, t: t, dir: dir}
	t.Cleanup(c.remove)
	host, _, _ = strings.Cut(host, ".")
	c.configure(host, addr.String(), account.Username, nodes, settings)

	c.daemon("munged", "-Ff", "--socket="+dir+"/munge.sock", "--key-file="+dir+"/key",
		"--pid-file="+dir+"/munge.pid", "--seed-file="+dir+"/seed")
	c.until("munged", func() bool { _, err := os.Stat(dir + "/munge.sock"); return err == nil })
	c.StartController()
	for n := 1; n <= nodes; n++ {
		c.daemon("slurmd", "-D", "-N", fmt.Sprintf("n%d", n))
	}
	c.until("idle nodes", func() bool {
		return c.Run("sinfo", "-h", "-p", "p", "-t", "idle", "-o", "%D %T") == fmt.Sprintf("%d idle", nodes)
	})
	t.Cleanup(c.drain)
	return c
}

func (c *Cluster) configure(host, addr, account string, nodes int, settings []string) {
	ports := freePorts(c.t, addr, nodes+1)
	conf := strings.NewReplacer("DIR", c.dir, "ACCOUNT", account).Replace(baseConfig)
	conf += fmt.Sprintf("SlurmctldHost=%s(%s)\nSlurmctldPort=%d\n", host, addr, ports[0])
	for n := 1; n <= nodes; n++ {
		conf += fmt.Sprintf("NodeName=n%d NodeHostname=%s NodeAddr=%s Port=%d CPUs=16 RealMemory=1000 Gres=gpu:K20:8\n", n, host, addr, ports[n])
	}
	conf += "PartitionName=p Nodes=ALL Default=YES State=UP\nPartitionName=urgent Nodes=ALL PriorityTier=2 State=UP\n"
	for i := range 8 {
		must(c.t, os.Symlink("/dev/null", fmt.Sprintf("%s/gpu%d", c.dir, i)))
	}
	must(c.t, os.Mkdir(c.dir+"/state", 0o700))
	for name, content := range map[string]string{
		"slurm.conf": conf + strings.Join(settings, "\n") + "\n",
		"gres.conf":  "Name=gpu Type=K20 File=" + c.dir + "/gpu[0-7]\n",
		"key":        rand.Text() + rand.Text(),
	} {
		must(c.t, os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600))
	}
}

const baseConfig = `ClusterName=test
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=DIR/munge.sock
SlurmUser=ACCOUNT
SlurmdUser=ACCOUNT
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/spool-%n
SlurmctldPidFile=DIR/slurmctld.pid
SlurmdPidFile=DIR/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
SlurmdParameters=config_overrides
GresTypes=gpu
ReturnToService=2
MessageTimeout=5
KillWait=2
`

// Run runs one of Slurm's commands, which must succeed, and returns its output, trimmed.
func (c *Cluster) Run(name string, args ...string) string {
	c.t.Helper()
	var stderr strings.Builder
	cmd := c.command(name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		c.t.Fatalf("%s %q: %v\n%s", name, args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// StopController shuts slurmctld down. Jobs keep running.
func (c *Cluster) StopController() {
	_ = c.controller.Process.Signal(syscall.SIGTERM)
	_ = c.controller.Wait()
	c.controller = nil
}

// StartController starts slurmctld from its saved state, and waits until it answers.
func (c *Cluster) StartController() {
	c.t.Helper()
	c.controller = c.daemon("slurmctld", "-D")
	c.until("slurmctld", func() bool { return c.command("sinfo").Run() == nil })
}

// drain ends all jobs, whose processes would outlive the daemons.
func (c *Cluster) drain() { c.EndJobs("") }

// EndJobs cancels the jobs whose script is below dir, and waits until they have left the cluster.
// A test calls it before it removes dir: a pending job would else start, and write there.
func (c *Cluster) EndJobs(dir string) {
	c.t.Helper()
	if c.controller == nil {
		c.StartController()
	}
	c.until("the end of the jobs in "+dir, func() bool {
		var ids []string
		for line := range strings.Lines(c.Run("squeue", "-h", "-o", "%F %o")) {
			id, script, _ := strings.Cut(line, " ")
			if dir == "" || strings.HasPrefix(script, dir+"/") {
				ids = append(ids, id)
			}
		}
		if len(ids) > 0 {
			_ = c.command("scancel", ids...).Run() // some may have ended meanwhile
		}
		return len(ids) == 0
	})
}

func (c *Cluster) remove() {
	for _, cmd := range c.daemons {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	_ = os.RemoveAll(c.dir)
}

func (c *Cluster) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(program(name), args...)
	cmd.Dir = c.dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, c.Env...)
	return cmd
}

func (c *Cluster) daemon(name string, args ...string) *exec.Cmd {
	log, err := os.OpenFile(c.dir+"/daemons.log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(c.t, err)
	defer log.Close()
	cmd := c.command(name, args...)
	cmd.Stdout = log
	cmd.Stderr = log
	// A test that times out runs no clean-up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(c.t, cmd.Start())
	c.daemons = append(c.daemons, cmd)
	return cmd
}

func (c *Cluster) until(what string, ready func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); !ready(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(c.dir + "/daemons.log")
			c.t.Fatalf("still waiting for %s:\n%s", what, log)
		}
	}
}

// program finds a command, also among the daemons that a user's PATH leaves out.
func program(name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		path, _ = exec.LookPath("/usr/sbin/" + name)
	}
	return path
}

func freePorts(t testing.TB, addr string, n int) []int {
	ports := make([]int, n)
	for i := range ports {
		l, err := net.Listen("tcp", addr+":0")
		must(t, err)
		defer l.Close()
		ports[i] = l.Addr().(*net.TCPAddr).Port
	}
	return ports
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
