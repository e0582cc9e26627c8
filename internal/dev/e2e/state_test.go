package e2e

import (
	"bytes"
	"database/sql"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	_ "modernc.org/sqlite"
)

func (u user) alterLedger(statement string, args ...any) {
	u.t.Helper()
	db, err := sql.Open("sqlite", u.state("ledger.db"))
	u.must(err)
	_, err = db.Exec(statement, args...)
	u.must(err)
	u.must(db.Close())
}

// alterAttempts changes what the ledger says of the host or the boot on which tasks began.
func (u user) alterAttempts(field, value string) {
	u.t.Helper()
	u.alterLedger("UPDATE tasks SET details = CAST(json_replace(CAST(details AS TEXT), ?, ?) AS BLOB)", "$."+field, value)
}

// cutPower ends every process at once: none sees another die.
func (u user) cutPower() {
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, pid := range u.PIDs() {
			_ = syscall.Kill(pid, signal) // it may have ended by itself
		}
	}
	u.Until("every process to end", func() bool { return len(u.PIDs()) == 0 })
}

func TestReboot(t *testing.T) {
	u := newUser(t, 2)
	u.add("gpuwork once 600", "gpuwork try$GPUQUEUE_ATTEMPT 600 #gq retries=1", "gpuwork waiting")
	runner := u.start()
	u.Started("once")
	u.Started("try1")
	runner.kill()
	u.cutPower()
	u.must(os.RemoveAll(u.Locks)) // /tmp is cleared
	u.alterAttempts("boot", "an-earlier-boot")

	runner = u.start("--exit-when-empty")
	u.Finish("try2")
	runner.exits(1)
	tasks := u.outcomes("lost", "done 0", "done 0")
	u.contains(tasks[0].Reason, "reboot")
	u.equal("attempts", tasks[1].Attempts, 2)
	u.ran("once", "try1", "try2", "waiting")
}

// The begun mark may not have reached the disk, so after a reboot its absence proves nothing.
func TestRebootBeforeATaskIsSeenToBegin(t *testing.T) {
	u := newUser(t, 1)
	u.add("gpuwork a")
	u.dyingAt("start-committed").start().exits(killed)
	u.alterAttempts("boot", "an-earlier-boot")
	u.contains(u.drain(1), "reboot")
	u.outcomes("lost")
	u.ran()
	u.do("retry", "--failed")
	u.drain(0)
	u.ran("a")
}

func TestTheBinaryChangesUnderRunningTasks(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{"replaced": "cp /bin/false new && mv new gpuqueue", "deleted": "rm gpuqueue"} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, 4)
			installed := u
			installed.program = []string{u.path("gpuqueue")}
			u.must(u.Command("cp", u.program[0], "gpuqueue").Run())
			u.add("gpuwork a 600 100 0 7")
			runner := installed.start()
			u.Started("a")
			u.must(u.Command("bash", "-c", change).Run())
			names, lines := works("new", 3, "600") // more than the supervisors that stand ready
			u.add(lines...)
			for _, name := range names {
				u.Started(name)
			}
			runner.kill()
			runner = u.start("--exit-when-empty").says("adopted")
			for _, name := range append(names, "a") {
				u.Finish(name)
			}
			runner.exits(1)
			u.outcomes("failed 7", "done 0", "done 0", "done 0")
		})
	}
}

func TestAFullDiskHoldsTheQueueAndLosesNothing(t *testing.T) {
	u := newUser(t, 1).onSmallDisk()
	u.add("gpuwork a 600 100 0 7 >/dev/null", "gpuwork b")
	runner := u.start("--exit-when-empty")
	u.untilLeft("gpuwork b\n")
	free := u.fillDisk()
	u.add("gpuwork c") // it fits in the file's last block
	u.Finish("a")
	runner.says("state cannot be written")
	u.await(2, "waiting", "state cannot be written")
	u.ran("a")
	u.equal("the file", u.left(), "gpuwork b\ngpuwork c\n")
	free()
	runner.exits(1)
	u.outcomes("failed 7", "done 0", "done 0")
	u.ran("a", "b", "c")
}

// A quota looks the same: the file system shows room, and refuses.
func TestADiskWithoutInodesIsReportedOnce(t *testing.T) {
	u := newUser(t, 1).onSmallDisk()
	runner := u.start("--keep-file").says("running ") // a rewrite would free an old copy
	free := u.useUpInodes()
	u.add("gpuwork a")
	runner.says("state cannot be written")
	// Each try posts a claim and withdraws it.
	for range 2 {
		u.must(os.Chtimes(u.Locks, time.Time{}, time.Unix(1, 0)))
		u.Until("another try", func() bool {
			info, err := os.Stat(u.Locks)
			return err == nil && info.ModTime().Unix() > 1
		})
		u.await(1, "waiting", "no space left")
	}
	free()
	runner.says("task 1 done")
	u.equal("reports", strings.Count(runner.stderr.String(), "state cannot be written"), 1)
	u.ran("a")
}

func TestATaskWaitsForRoomForItsLog(t *testing.T) {
	u := newUser(t, 1)
	free := u.onSmallDisk().useUpInodes()
	u.add("gpuwork a #gq log=disk/a.log")
	runner := u.start("--exit-when-empty")
	u.await(1, "waiting", "no space left")
	u.ran()
	free()
	runner.exits(0)
	u.equal("the log", u.read("disk/a.log"), "a is working on 0\n")
}

// A full disk is when the user most needs to see what runs, stop it and make room.
func TestOnAFullDisk(t *testing.T) {
	t.Parallel()
	for name, then := range map[string]func(u user, free func()){
		"status": func(u user, _ func()) { u.outcomes("done 0", "running", "waiting") },
		"cancel": func(u user, free func()) {
			u.prepare("cancel", "2").start().exit() // it may say that it could not record this
			u.Until("the task to stop", func() bool { return !u.alive(u.Started("a").PID) })
			free()
			u.await(2, "cancelled 143", "")
		},
		"prune": func(u user, _ func()) {
			u.do("prune", "--all")
			u.outcomes("running", "waiting")
			u.equal("the log's size", len(u.read(u.state("logs/1.log"))), 0)
		},
		"a runner starts": func(u user, free func()) {
			runner := u.start("--exit-when-empty")
			u.Finish("a")
			runner.says("state cannot be written")
			u.ran("a")
			free()
			runner.exits(0)
			u.ran("a", "b")
		},
	} {
		for _, runnerIs := range []string{"up", "stopped", "killed"} {
			if runnerIs == "up" && name == "a runner starts" {
				continue
			}
			t.Run(name+"/runner "+runnerIs, func(t *testing.T) {
				u := newUser(t, 1).onSmallDisk()
				u.add("head -c 3000000 /dev/zero", "gpuwork a 600 >/dev/null", "gpuwork b")
				runner := u.start()
				u.Started("a")
				u.untilLeft("gpuwork b\n")
				switch runnerIs {
				case "stopped":
					u.must(runner.cmd.Process.Signal(os.Interrupt))
					runner.exits(0)
				case "killed":
					runner.kill()
				}
				then(u, u.fillDisk())
			})
		}
	}
}

// withHistory leaves a queue whose first task has run and whose second waits.
func (u user) withHistory() (ledger []byte) {
	u.add("gpuwork a")
	u.drain(0)
	u.add("gpuwork b")
	return []byte(u.read(u.state("ledger.db")))
}

func TestADamagedLedgerIsKeptAndNothingRuns(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func([]byte) []byte{
		"overwritten": func(db []byte) []byte { return bytes.Repeat([]byte("?"), len(db)) },
		"bad pages":   func(db []byte) []byte { return append(db[:4096], bytes.Repeat([]byte("?"), len(db)-4096)...) },
		"truncated":   func(db []byte) []byte { return db[:len(db)/2] },
		"emptied":     func(db []byte) []byte { return db[:0] },
		"one byte":    func(db []byte) []byte { return db[:1] },
		"bad record":  func(db []byte) []byte { return bytes.ReplaceAll(db, []byte(`{"version"`), []byte(`??version"`)) },
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, 1)
			damaged := string(damage(u.withHistory()))
			u.write(u.state("ledger.db"), damaged)
			said := u.drain(2)
			u.contains(said, "damaged", u.state("ledger.db"))
			u.contains(u.prepare("status").start().exits(2), "damaged")
			u.equal("the ledger is as it was", u.read(u.state("ledger.db")) == damaged, true)
			u.equal("the file", u.left(), "gpuwork b\n")
			u.ran("a")

			advice := strings.Split(strings.TrimSpace(said), "\n")
			u.must(u.Command("bash", "-c", advice[len(advice)-1]).Run())
			u.drain(0)
			u.ran("a", "b")
		})
	}
}

func TestADeletedLedger(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]func(user){"a runner is first": func(user) {}, "status is first": func(u user) { u.do("status") }} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, 1)
			u.withHistory()
			u.must(os.Remove(u.state("ledger.db")))
			before(u)
			u.contains(u.drain(0), "no ledger")
			u.ran("a", "b")
			u.equal("the new task's id", u.outcomes("done 0")[0].ID, 2)
			u.equal("the old log", u.read(u.state("logs/1.log")), "a is working on 0\n")
		})
	}
}

func TestALedgerThatIsBehindItsLogsRerunsNothing(t *testing.T) {
	u := newUser(t, 1).with("GPUQUEUE_KEEP_FILE=true")
	backup := u.withHistory()
	u.drain(0)
	u.write(u.state("ledger.db"), string(backup))
	u.contains(u.drain(2), "damaged")
	u.ran("a", "b")
}

// The lock goes with the state, as under git clean, and nothing would keep a second runner out.
func TestTheStateIsRemovedUnderARunner(t *testing.T) {
	u := newUser(t, 2)
	u.add("gpuwork a 600")
	first := u.start()
	a := u.Started("a")
	u.untilLeft("")
	u.must(os.Rename(u.state(""), u.path("trash"))) // unlike RemoveAll, it cannot race the runner's writes
	second := u.start().says("running ")
	u.add("gpuwork b")
	u.contains(first.exits(2), u.state(""), "removed")
	second.says(" done")
	u.ran("a", "b")
	u.equal("the first task lives", u.alive(a.PID), true)
}

func TestANewerLedgerIsRefused(t *testing.T) {
	u := newUser(t, 1)
	u.withHistory()
	u.alterLedger("PRAGMA user_version = 99")
	newer := u.read(u.state("ledger.db"))
	u.contains(u.drain(2), "format 99", "newer gpuqueue")
	u.contains(u.prepare("status").start().exits(2), "format 99")
	u.equal("the ledger is as it was", u.read(u.state("ledger.db")) == newer, true)
	u.ran("a")
}

func TestATaskOfAnotherHostIsNeitherRerunNorSignalled(t *testing.T) {
	u := newUser(t, 2)
	u.add("gpuwork there 600 #gq retries=1")
	runner := u.start()
	there := u.Started("there")
	runner.kill()
	u.alterAttempts("host", "node7")
	u.alterAttempts("boot", "node7's")
	u.add("gpuwork here")
	u.contains(u.drain(0), "runs on node7")

	// Without its supervisor nobody reads the request, and only this host could end the task.
	u.must(syscall.Kill(u.parentOf(there.PID), syscall.SIGKILL))
	u.do("cancel", "1")
	u.drain(0)
	u.contains(u.outcomes("running", "done 0")[0].Reason, "node7", "gpuqueue cancel --force 1")
	u.equal("it still runs", u.alive(there.PID), true)

	u.cutPower() // from here, that looks like a host whose locks cannot be seen
	u.drain(0)
	u.outcomes("running", "done 0")
	u.do("cancel", "--force", "1")
	u.outcomes("lost", "done 0")
	u.ran("there", "here")
}
