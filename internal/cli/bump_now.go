package cli

import (
	"gpuqueue/dispatch"
	"gpuqueue/internal/command"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/text"
)

// bumpNow is `bump --now`. It fails if a task cannot be made to start.
func bumpNow(client dispatch.Client, chosen dispatch.Selection, out *changes) error {
	result, _, err := client.Ask(command.BumpNow, chosen, command.Arguments{})
	if err != nil {
		return err
	}
	if len(result.Tasks) == 0 {
		return out.conclude(client, chosen, result, "bumped", "no chosen task is waiting")
	}
	if err := out.print(result.Tasks); err != nil {
		return err
	}

	stuck := 0
	for _, t := range result.Tasks {
		command := text.Clip(text.Line(t.Command), 100)
		switch {
		case t.State == dispatch.Running:
			tell("task %d gives way, and will wait again: %s", *t.ID, command)
		case hasRoom(t):
			tell("bumped task %d: %s", *t.ID, command)
		default:
			stuck++
			if stuck <= narrator.MostListed {
				tell("bumped task %d, but stopped nothing for it, since that would not let it start: %s", *t.ID, t.Reason)
			}
		}
	}
	if stuck > narrator.MostListed {
		tell("and likewise %s", text.Count(stuck-narrator.MostListed, "other task"))
	}
	if stuck > 0 {
		return exit{status: 1}
	}
	return nil
}

// hasRoom reports whether a task starts at once, or when those that give way have ended.
func hasRoom(t dispatch.TaskStatus) bool {
	return t.ReasonCode == string(reason.CodeAboutToStart) || t.ReasonCode == string(reason.CodeRoomComing)
}
