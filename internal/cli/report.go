package cli

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/report"
	"gpuqueue/internal/setting"
	"gpuqueue/internal/web"
)

func reportCommand(s *settings) *cobra.Command {
	var output, address string
	c := &cobra.Command{
		Use:   "report [TASK...]",
		Short: "Write results and history as one HTML page, or serve it live",
		Long: `Write one HTML page that needs no network: the results, a curve for each metric,
a timeline by GPU, GPU-hours, and the failures with their last lines. It goes to
stdout, or on a terminal to gpuqueue-report.html.

--serve keeps the page up to date, and adds the GPUs, the queue and live logs.`,
		Example: `  gpuqueue report --since 7d -o week.html
  gpuqueue report --serve 8400`,
	}
	withTasks(s, c, func(client dispatch.Client, chosen dispatch.Selection) error {
		source := report.Source{Client: client, Chosen: chosen}
		switch {
		case !c.Flags().Changed("serve"):
			return writeReport(source, output)
		case output != "":
			return errors.New("--serve and --output both say where the page goes; leave one out")
		}
		return serveReport(source, s.Machine, address)
	})
	c.Flags().VarP(setting.Path(&output, "file"), "output", "o", "write the page to this file")
	c.Flags().StringVar(&address, "serve", "", "serve the page at this `address`: a port on loopback, or HOST:PORT")
	return s.give(c, gpuFlags)
}

func writeReport(source report.Source, output string) error {
	facts, err := source.Read()
	if err != nil {
		return err
	}
	var page bytes.Buffer
	if err := report.Write(&page, facts, time.Now()); err != nil {
		return err
	}

	if output == "" && isTerminal(os.Stdout) {
		output = "gpuqueue-report.html"
	} else if output == "" || output == "-" {
		_, err = page.WriteTo(os.Stdout)
		return err
	}
	if err := os.WriteFile(output, page.Bytes(), 0o666); err != nil {
		return fmt.Errorf("%w; name another file with --output", err)
	}
	tell("wrote %s", output)
	return nil
}

func serveReport(source report.Source, gpus gpustate.Config, address string) error {
	ctx, stop := interrupted()
	defer stop()

	// A name that no task has is better told now than in the browser.
	if _, err := source.Client.Status(source.Chosen, dispatch.View{Waiting: -1, Ended: -1, AsIs: true}); err != nil {
		return err
	}
	machine := watchMachine(gpus, source.Client.File)
	defer machine.close()

	site := report.NewSite(func() (report.Facts, error) {
		facts, err := source.Read()
		gpus, problem := machine.GPUs()
		facts.Machine = &report.Machine{GPUs: gpus, Problem: problem}
		return facts, err
	})
	server, err := web.Serve(address, site)
	if err != nil {
		return fmt.Errorf("--serve: %w", err)
	}
	defer server.Close()

	announcePage(server.Addr(), site.Path())
	<-ctx.Done()
	return nil
}

func announcePage(at *net.TCPAddr, path string) {
	thisHost, _ := os.Hostname() // it fails only where there is no kernel to ask
	host := at.IP.String()
	if at.IP.IsUnspecified() {
		host = thisHost
	}
	reached := net.JoinHostPort(host, strconv.Itoa(at.Port))
	fmt.Println("http://" + reached + path)

	if at.IP.IsLoopback() {
		tell("serving until Ctrl-C; from another machine, first run: ssh -L %d:%s %s", at.Port, reached, thisHost)
	} else {
		tell("serving until Ctrl-C, unencrypted; whoever has this address can read your commands and logs")
	}
}
