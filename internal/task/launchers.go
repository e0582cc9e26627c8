package task

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
)

// A launcher starts one process for each GPU. Its flags are named here with _ for -.
type launcher struct {
	count    []string // flags that give the number of processes
	nodes    string
	port     string
	portEnv  bool     // without the flag, it finds the task's port in the environment
	escapes  []string // flags that pick GPUs whatever was assigned
	pick     string   // how to name the assigned GPUs when all are visible
	switches map[string]bool
}

var (
	torchLauncher = &launcher{
		count: []string{"__nproc_per_node", "__nproc"}, nodes: "__nnodes", port: "__master_port", portEnv: true,
		switches: shell.WordSet("__standalone _m __module __no_python __run_path __use_env __virtual_local_rank"),
	}
	accelerateLauncher = &launcher{
		count: []string{"__num_processes"}, nodes: "__num_machines", port: "__main_process_port",
		escapes: []string{"__gpu_ids"}, pick: "--gpu_ids=",
		switches: shell.WordSet(`__cpu __multi_gpu __tpu __ipex __use_xpu _m __module __no_python __debug _q __quiet __same_network
			__use_deepspeed __use_fsdp __use_megatron_lm __use_parallelism_config __enable_cpu_affinity __fp16 __downcast_bf16
			__dynamo_use_fullgraph __dynamo_use_dynamic __dynamo_use_regional_compilation`),
	}
	deepspeedLauncher = &launcher{
		count: []string{"__num_gpus", "__num_accelerators"}, nodes: "__num_nodes", port: "__master_port",
		escapes: []string{"__num_gpus", "__num_accelerators", "__include", "_i", "__exclude", "_e"}, pick: "--include=localhost:",
		switches: shell.WordSet(`__module __no_python __no_local_rank __no_ssh __no_ssh_check __force_multi __save_pid
			__elastic_training __bind_cores_to_rank _q __quiet`),
	}

	// launchers are keyed by program and by Python module.
	launchers = map[string]*launcher{
		"torchrun": torchLauncher, "torch.distributed.run": torchLauncher, "torch.distributed.launch": torchLauncher,
		"accelerate": accelerateLauncher, "accelerate-launch": accelerateLauncher, "accelerate.commands.launch": accelerateLauncher,
		"deepspeed": deepspeedLauncher, "deepspeed.launcher.runner": deepspeedLauncher,
	}
)

// A launcherCall is one call of a launcher, with the flags that stand before the user's script.
type launcherCall struct {
	*launcher
	head  *syntax.Word // the last word before the flags
	flags []launcherFlag
}

type launcherFlag struct {
	name        string
	first, last *syntax.Word // the same for --name=value
}

func findLauncher(args []*syntax.Word) (call launcherCall, ok bool) {
	name, at := shell.ProgramName(args[0]), 0
	if name == "" || strings.HasPrefix(name, "python") {
		for at = 1; strings.HasPrefix(shell.ArgAt(args, at), "-") && shell.ArgAt(args, at) != "-m"; at++ {
			if flag := shell.ArgAt(args, at); flag == "-W" || flag == "-X" {
				at++
			}
		}
		if shell.ArgAt(args, at) != "-m" {
			return call, false
		}
		at++
		name = shell.ArgAt(args, at)
	}
	call.launcher = launchers[name]
	if call.launcher == nil {
		return call, false
	}
	if name == "accelerate" {
		at++
		if shell.ArgAt(args, at) != "launch" {
			return call, false
		}
	}
	call.head = args[at]
	for at++; at < len(args); at++ {
		word, _ := shell.WordPrefix(args[at])
		if !strings.HasPrefix(word, "-") || word == "--" {
			if word == "" && at+1 < len(args) && isOptionsVariable(args[at]) {
				continue
			}
			break
		}
		key, _, attached := strings.Cut(word, "=")
		flag := launcherFlag{strings.ReplaceAll(key, "-", "_"), args[at], args[at]}
		if next := shell.ArgAt(args, at+1); !attached && !call.switches[flag.name] && at+1 < len(args) &&
			!strings.HasPrefix(next, "--") && !strings.HasSuffix(next, ".py") {
			at++
			flag.last = args[at]
		}
		call.flags = append(call.flags, flag)
	}
	return call, true
}

// isOptionsVariable reports whether a word looks like $DISTRIBUTED_ARGS, as against the script's name.
func isOptionsVariable(w *syntax.Word) bool {
	p, ok := w.Parts[0].(*syntax.ParamExp)
	return ok && len(w.Parts) == 1 && p.Param != nil && strings.Contains(strings.ToUpper(p.Param.Value), "ARG")
}

func (f launcherFlag) value(known *shell.Scope) (string, bool) {
	value, err := known.Literal(f.last)
	if f.first == f.last {
		_, value, _ = strings.Cut(value, "=")
	}
	return value, err == nil
}

// machines returns over how many machines the call spreads.
func (c launcherCall) machines(known *shell.Scope) int {
	for _, f := range c.flags {
		if value, ok := f.value(known); ok && f.name == c.nodes {
			most, _ := strconv.Atoi(value[strings.LastIndexByte(value, ':')+1:]) // torchrun takes MIN:MAX
			return max(most, 1)
		}
	}
	return 1
}

func (c launcherCall) addTo(n *gpuNeed, known *shell.Scope) {
	if slices.ContainsFunc(c.flags, func(f launcherFlag) bool { return f.name == "__cpu" }) {
		return
	}
	for _, f := range c.flags {
		counts, escapes := slices.Contains(c.count, f.name), slices.Contains(c.escapes, f.name)
		if !counts && !escapes {
			continue
		}
		value, _ := f.value(known)
		count, _ := strconv.Atoi(value)
		if !counts {
			list, hasList := value, true
			if c.launcher == deepspeedLauncher {
				_, list, hasList = strings.Cut(strings.Split(value, "@")[0], ":")
			}
			count = deviceCount(list)
			if !hasList || f.name == "__exclude" || f.name == "_e" {
				count = 0
			}
		} else if c.launcher == accelerateLauncher {
			count /= c.machines(known)
		}
		if count < 1 {
			n.unknown = strings.ReplaceAll(f.name, "__", "--")
			continue
		}
		n.launched = max(n.launched, count)
		n.exact = n.exact || c.launcher == deepspeedLauncher
	}
}

// edits gives the launcher the task's port and takes away its own choice of GPUs.
// A call over several machines keeps its port, which the other machines know.
func (c launcherCall) edits(t *Task, l Launch) (edits []shell.Edit) {
	port := "${MASTER_PORT}"
	if l.Port != 0 {
		port = strconv.Itoa(l.Port)
	}
	local := c.machines(&shell.Scope{}) == 1
	needsPort := local && !c.portEnv
	for _, f := range c.flags {
		isPort := local && f.name == c.port
		if isPort || slices.Contains(c.escapes, f.name) {
			edits = append(edits, shell.Replace(shell.Offset(f.first.Pos()), shell.Offset(f.last.End()), ""))
		}
		needsPort = needsPort || isPort
	}
	added := ""
	if needsPort {
		added = " --" + c.port[2:] + "=" + port
	}
	if t.NoMask && !l.Cluster && c.pick != "" && len(l.GPUs) > 0 {
		added += " " + c.pick + assignedGPUs
	}
	if added != "" {
		edits = append(edits, shell.InsertAt(shell.Offset(c.head.End()), added))
	}
	return edits
}
