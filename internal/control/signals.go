package control

import (
	"os"
	"os/signal"
	"syscall"
)

// holdSignals puts off the first Ctrl-C, TERM or hang-up until release is called. A second one acts at once.
func holdSignals() (release func()) {
	caught := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	first := make(chan os.Signal, 1)
	go func() {
		s := <-caught
		signal.Stop(caught)
		first <- s
	}()
	return func() {
		signal.Stop(caught)
		close(caught)
		if s, ok := (<-first).(syscall.Signal); ok {
			_ = syscall.Kill(os.Getpid(), s) // a process may always signal itself
		}
	}
}
