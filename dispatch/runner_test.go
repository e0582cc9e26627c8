package dispatch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"gpuqueue/internal/ledger"
	"gpuqueue/queue"
)

// run has a runner loop by itself. The function that it returns waits for the end, or brings it about.
func (d *desk) run() (end func(interrupt bool) (well bool)) {
	d.t.Helper()
	config := d.config
	config.Log = zerolog.Nop()
	r, err := Open(config)
	check(d.t, err)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	ended := make(chan error, 1)
	var well bool
	go func() {
		var err error
		well, err = r.Run(ctx)
		ended <- errors.Join(err, r.Close())
	}()
	return func(interrupt bool) bool {
		d.t.Helper()
		defer cancel()
		if interrupt {
			cancel()
		}
		if check(d.t, <-ended); !interrupt {
			check(d.t, ctx.Err())
		}
		return well
	}
}

// gated is a command that ends, with a status, once the test has called open.
func gated(code int) string {
	return fmt.Sprintf("until [ -e open ]; do sleep 0.01; done; exit %d", code)
}

func (d *desk) open() { check(d.t, os.WriteFile(filepath.Join(d.config.Dir, "open"), nil, 0o600)) }

func (d *desk) await(states string) {
	d.t.Helper()
	d.until("the states are "+states, func() bool { return d.states() == states })
}

func TestExitWhenEmptyTellsWhetherAllWasWell(t *testing.T) {
	for line, want := range map[string]bool{
		"true": true, "false": false, "true #gq gpus=9": false, "true #gq dir=/no/such": false,
		"[ $GPUQUEUE_ATTEMPT = 2 ] #gq retries=1": true, "true #gq after=nobody": true,
	} {
		d := newDesk(t, 2, line).simulate()
		d.config.ExitWhenEmpty = true
		if got := d.run()(false); got != want {
			t.Errorf("%s: well is %v, with the task %s", line, got, d.states())
		}
	}
}

func TestATaskOutlivesItsRunnerAndAGuestCollectsIt(t *testing.T) {
	d := newDesk(t, 1, gated(3), "true #gq after=prev", "wait", "true").simulate()
	t.Cleanup(d.open)
	end := d.run()
	d.await("running waiting waiting")
	if _, err := Open(d.config); err == nil || !strings.Contains(err.Error(), fmt.Sprint("pid ", os.Getpid())) {
		t.Errorf("a second runner got %v", err)
	}
	end(true)
	d.expect("running waiting waiting")
	d.open()
	d.await("failed skipped waiting")
	d.expectReason("3", "no runner is up")
	if got := d.status("1"); got.Runner != "" || *got.Tasks[0].ExitCode != 3 {
		t.Errorf("got %+v", got)
	}
}

func TestGuestsCancelBumpAndPause(t *testing.T) {
	d := newDesk(t, 1, gated(0), "echo 2 >> ran", "echo 3 >> ran", "echo 4 >> ran").simulate()
	t.Cleanup(d.open)
	end := d.run()
	d.await("running waiting waiting waiting")
	end(true)
	d.do("cancel", "1-2")
	d.do("bump", "4")
	d.do("pause")
	d.await("cancelled cancelled waiting waiting")
	if strings.Contains(d.text(), "echo 2") {
		t.Errorf("the file has:\n%s", d.text())
	}
	d.config.ExitWhenEmpty = true
	end = d.run()
	d.expectReason("4", "paused")
	d.do("resume")
	end(false)
	if ran, _ := os.ReadFile(d.config.Dir + "/ran"); string(ran) != "4\n3\n" {
		t.Errorf("ran %q", ran)
	}
}

func TestCommandsRaceRunnersThatComeAndGo(t *testing.T) {
	const n = 40
	d := newDesk(t, 2, repeat(n, "echo $GPUQUEUE_TASK_ID >> ran")...).simulate()
	spared := map[string]bool{}
	var commands sync.WaitGroup
	commands.Go(func() {
		for id := n; id > 0; id -= 2 {
			result, err := d.client().Cancel(Selection{Tasks: []string{fmt.Sprint(id)}, States: []State{Waiting}}, false)
			if err != nil {
				t.Error(err)
			}
			spared[fmt.Sprint(id)] = len(result.Tasks) == 1
		}
	})
	for range 5 {
		end := d.run()
		if got := len(d.status().Tasks); got != n {
			t.Errorf("status has %d tasks", got)
		}
		end(true)
	}
	commands.Wait()
	d.config.ExitWhenEmpty = true
	d.run()(false)
	data, _ := os.ReadFile(d.config.Dir + "/ran")
	ran := map[string]int{}
	for _, id := range strings.Fields(string(data)) {
		ran[id]++
	}
	for i := range n {
		if id := fmt.Sprint(i + 1); ran[id] > 1 || spared[id] == (ran[id] == 1) {
			t.Errorf("task %s ran %d times; cancelled: %v", id, ran[id], spared[id])
		}
	}
}

func TestStatusDoesNotHangOnAnOwnerThatIsStuck(t *testing.T) {
	for name, stick := range map[string]func(*desk){
		"runner": func(*desk) {}, // nobody runs its loop
		"guest": func(d *desk) {
			at := d.r.at
			d.stop()
			guest, err := at.Reach(request{}.call(new(reply), time.Minute))
			check(d.t, err)
			d.t.(testing.TB).Cleanup(guest.Close)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, 1, "true 1", "true 2").start()
			stick(d)
			got, err := d.client().Status(Selection{}, View{})
			check(t, err)
			if Summary(got.Counts) != "1 running, 1 waiting" || !got.Reading {
				t.Errorf("got %+v", got)
			}
			if name == "runner" && !strings.Contains(got.Runner, "has not answered") {
				t.Errorf("nothing says that this may be out of date: %q", got.Runner)
			}
		})
	}
}

func TestADamagedMemoryIsRefused(t *testing.T) {
	d := newDesk(t, 1, "true").start()
	d.stop()
	d.sql("UPDATE records SET value = '{' WHERE key = 'dispatch/memory'")
	if _, err := Open(d.config); !errors.Is(err, ledger.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestALedgerFromABackupIsRefused(t *testing.T) {
	for name, earlier := range map[string][]string{"a task that it has as waiting": {"true"}, "a task that it has not read": nil} {
		d := newDesk(t, 1, earlier...).simulate()
		d.config.Keep = true
		d.do("pause")
		d.start().stop()
		backup, err := os.ReadFile(d.state("ledger.db"))
		check(t, err)
		d.start().do("resume")
		d.add(repeat(1-len(earlier), "true")...)
		d.await("done")
		d.stop()
		check(t, os.WriteFile(d.state("ledger.db"), backup, 0o600))
		if _, err := Open(d.config); !errors.Is(err, ledger.ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestARunnerEndsWhenItsStateIsRemoved(t *testing.T) {
	d := newDesk(t, 1).start()
	check(t, os.RemoveAll(d.state()))
	_, err := d.client().Attempts() // which makes a new lock
	check(t, err)
	if _, err := d.r.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "was removed") {
		t.Errorf("got %v", err)
	}
}

func TestAcquireWaitsInLineAndClaims(t *testing.T) {
	d := newDesk(t, 1).simulate().start()
	m, hold := d.colleague()
	wish := Wish{Options: &queue.Options{GPUs: 1}, Claim: true}
	if _, err := Acquire(t.Context(), m, wish); !errors.As(err, new(*Shortage)) {
		t.Errorf("asking once got %v", err)
	}
	wish.Interval, wish.OnWait = time.Millisecond, func(string) { hold.Release() }
	grant, err := Acquire(t.Context(), m, wish)
	check(t, err)
	defer grant.Hold.Release()
	d.add("true")
	d.expect("waiting")
	if !slices.Equal(grant.GPUs, []int{0}) || !slices.Contains(grant.Environ, "CUDA_VISIBLE_DEVICES="+grant.Visible) {
		t.Errorf("got %+v", grant)
	}
}

// BenchmarkStatus should take about as long with any length of history.
func BenchmarkStatus(b *testing.B) {
	for _, n := range []int{100, 100_000} {
		d := newDesk(b, 1, "true", "true", "true").start()
		d.exit(0, 1)
		d.stop()
		d.sql(fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < %d)
			INSERT INTO tasks SELECT 10+i, run, iif(i%%10, state, 'failed'), 'sweep', batch, command, started-i, ended-i, cause, details, spec, setup, key FROM n, tasks WHERE id = 1`, n))
		status := func(b *testing.B) {
			for b.Loop() {
				_, err := d.client().Status(Selection{}, View{Waiting: 15, Ended: 10})
				check(b, err)
			}
		}
		b.Run(fmt.Sprint("guest/", n), status)
		end := d.run()
		b.Run(fmt.Sprint("runner/", n), status)
		end(true)
	}
}
