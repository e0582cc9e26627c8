package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/results"
	"gpuqueue/internal/setting"
)

var resultFormats = []string{"table", "csv", "md", "latex"}

func resultsCommand(s *settings) *cobra.Command {
	var options results.Options
	var format string
	var asJSON bool
	c := withTasks(s, &cobra.Command{
		Use:   "results [TASK...]",
		Short: "Compare the parameters and metrics of tasks",
		Long: `Show a row for each task that has started: its parameters, and the last value of
each metric in its log. "gpuqueue show TASK" gives the line that each came from.`,
		Example: `  gpuqueue results sweep --sort -val_acc
  gpuqueue results sweep --metric val_acc --mean-over seed --format latex`,
	}, func(client dispatch.Client, chosen dispatch.Selection) error {
		if err := setting.OneOf(format, resultFormats); err != nil {
			return fmt.Errorf("--format: %s", setting.Quoting(format, err.Error()))
		}
		if asJSON && format != "table" {
			return errors.New("--json and --format both say how to print; leave one out")
		}
		table, err := results.Source{Client: client}.Table(chosen, options)
		if err != nil {
			return err
		}
		return printResults(table, format, asJSON)
	})
	c.Flags().StringArrayVar(&options.Metrics, "metric", nil, "show the metrics with these `names` (default: a few that differ)")
	c.Flags().StringVar(&options.Sort, "sort", "", "order by the metric or parameter with this `name`; -name puts the highest first")
	c.Flags().StringArrayVar(&options.MeanOver, "mean-over", nil, "average the done tasks that differ only in this `parameter`")
	c.Flags().StringVar(&format, "format", "table", "print in this `format`: table, csv, md or latex")
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON, with all metrics")
	offer(c, "format", resultFormats...)
	return c
}

func printResults(table results.Table, format string, asJSON bool) error {
	if format == "table" && !asJSON {
		return emit(stdout().Results(table))
	}
	for _, note := range table.Notes {
		tell("%s", note)
	}

	switch format {
	case "csv":
		return emit(table.CSV())
	case "md":
		return emit(table.Markdown())
	case "latex":
		return emit(table.LaTeX())
	}
	return printJSON(map[string]any{"results": table.Records()})
}
