package launcher

import (
	"regexp"
	"strings"
)

// A launcher is a row of the table.
//
// Flags are named with _ where - may stand too. The name of a setting is that of a
// flag, a key as in key=value, or a variable after a $. Spaces part the names in a list.
type launcher struct {
	// Programs, Python modules, and images that start it. A name that ends in a dot stands for all modules below it.
	programs string
	verbs    string // one of these must follow the program, if there are any

	// How its flags are read.
	switches *regexp.Regexp // those that take no value
	anywhere bool           // all arguments are its own; otherwise they end at the script or the image
	learn    func(*Call)    // adds the settings that its flags only imply, as by naming a file

	// Its GPU count.
	factors []string // the product of these, each a list of one setting's names
	lists   string   // or the length of one of these lists of devices, if that is more
	overall bool     // the product is for all machines together
	exact   bool     // it would ignore a pin
	noGPUs  string   // with one of these it starts no work on GPUs
	nodes   string   // the number of machines

	// What would escape the mask.
	escapes string                      // a pattern for flag=value; such flags are taken away
	confine func(*Call, Place, *Change) // adds what keeps it on the task's GPUs
	box     Box

	// Its port.
	port     string // the flag
	portEnv  bool   // without the flag, it finds the task's port in the environment
	endpoint string // a flag for HOST:PORT, which wins over the other
}

// A Box is the kind of container in which a launcher runs its command.
type Box uint8

// The kinds, from the least to the most closed.
const (
	NoBox   Box = iota
	AllGPUs     // it holds all the machine's GPUs, and perhaps none of the task's variables
	OnlyOwn     // it holds only the task's GPUs, numbered from 0
)

const (
	torchSwitches = `-m|--(standalone|module|no_python|run_path|use_env|virtual_local_rank)`

	// Short flags may be joined, and the last may have its value attached.
	dockerSwitches = `-[ditPq]+|-[ditPq]*[acehlmpuvw].+|--(rm|rmi|init|detach|interactive|tty|privileged|quiet|read_only|read_only_tmpfs|` +
		`publish_all|sig_proxy|no_healthcheck|oom_kill_disable|disable_content_trust|use_api_socket|` +
		`replace|env_host|http_proxy|no_hosts|no_hostname|passwd|rootfs|tls_verify|unsetenv_all)`
	dockerEscapes = `--gpus=.*|--device=nvidia[.]com/gpu=.*|(-e=?|--env=)(NVIDIA|CUDA)_VISIBLE_DEVICES(=.*)?`
)

var table = []*launcher{
	{
		programs: "torchrun torch.distributed.run torch.distributed.launch",
		switches: pattern(torchSwitches),
		factors:  []string{"--nproc_per_node --nproc $PET_NPROC_PER_NODE"},
		nodes:    "--nnodes $PET_NNODES",
		port:     "--master_port", portEnv: true, endpoint: "--rdzv_endpoint",
	},
	{
		programs: "tune", verbs: "run",
		switches: pattern(torchSwitches),
		factors:  []string{"--nproc_per_node --nproc"},
		nodes:    "--nnodes",
		port:     "--master_port", portEnv: true, endpoint: "--rdzv_endpoint",
	},
	accelerate("accelerate accelerate.commands.accelerate_cli", "launch"),
	accelerate("accelerate-launch accelerate.commands.launch", ""),
	{
		programs: "deepspeed deepspeed.launcher.runner",
		switches: pattern(`-q|--(module|no_python|no_local_rank|no_ssh|no_ssh_check|force_multi|save_pid|elastic_training|bind_cores_to_rank|quiet)`),
		learn:    learnHostfile,
		factors:  []string{"--num_gpus --num_gpu --num_accelerators"}, lists: "--include -i", exact: true,
		nodes:   "--num_nodes",
		escapes: `(--num_gpus?|--num_accelerators|--num_nodes|--include|--exclude|--hostfile)=.*|-[ieH].*`,
		confine: confineDeepspeed,
		port:    "--master_port",
	},
	{
		programs: "vllm vllm.entrypoints. vllm-openai", anywhere: true,
		factors: []string{"--tensor_parallel_size --tensor_parallel -tp", "--pipeline_parallel_size -pp", "--data_parallel_size_local -dpl --data_parallel_size -dp"},
		nodes:   "--nnodes", overall: true,
	},
	{
		programs: "sglang sglang. sglang_router.launch_server", anywhere: true,
		learn:   learnDPAttention,
		factors: []string{"--tp_size --tensor_parallel_size --tp", "--pp_size --pipeline_parallel_size --pp", "--dp_size --data_parallel_size --dp"},
		nodes:   "--nnodes", overall: true,
	},
	{
		programs: "verl. recipe.", anywhere: true, // its recipes are modules outside its package
		factors: []string{"trainer.n_gpus_per_node"},
	},
	{
		programs: "swift swift.cli.main llamafactory-cli lmf llamafactory.cli xtuner", anywhere: true,
		verbs:   "pt sft rlhf infer train test", // the others, such as export, start one process
		factors: []string{"$NPROC_PER_NODE"},
	},
	{
		programs: "megatron", anywhere: true,
		factors: []string{"$NPROC_PER_NODE"},
	},
	{
		programs: "docker nvidia-docker nerdctl", verbs: "run",
		switches: pattern(dockerSwitches),
		learn:    learnDevices,
		factors:  []string{requested}, exact: true,
		escapes: dockerEscapes,
		confine: confineDocker, box: OnlyOwn,
	},
	{
		programs: "podman", verbs: "run",
		switches: pattern(dockerSwitches),
		learn:    learnDevices,
		factors:  []string{requested}, exact: true,
		escapes: dockerEscapes,
		confine: confinePodman, box: OnlyOwn,
	},
	{
		programs: "apptainer singularity", verbs: "exec run shell",
		switches: pattern(`-[cCefinpuwq]+|--(nv|nvccli|rocm|cleanenv|contain|containall|compat|fakeroot|ipc|net|pid|userns|uts|oci|` +
			`writable|writable_tmpfs|no_(home|init|eval|umask|privs|https|pid)|keep_privs|nohttps|allow_setuid|disable_cache|unsquash|sharens)`),
		escapes: `--env=CUDA_VISIBLE_DEVICES=[^=]*`,
		confine: confineApptainer, box: AllGPUs,
	},
}

func accelerate(programs, verbs string) *launcher {
	return &launcher{
		programs: programs, verbs: verbs,
		switches: pattern(`-[mq]|--(cpu|multi_gpu|tpu|ipex|module|no_python|debug|quiet|same_network|enable_cpu_affinity|fp16|downcast_bf16|` +
			`use_(xpu|deepspeed|fsdp|megatron_lm|parallelism_config)|dynamo_use_.*|fp8_use_autocast_during_eval)`),
		learn:   learnAccelerateConfig,
		factors: []string{"--num_processes"}, lists: "--gpu_ids", overall: true, noGPUs: "--cpu",
		nodes:   "--num_machines",
		escapes: `--gpu_ids=.*`,
		confine: confineAccelerate,
		port:    "--main_process_port",
	}
}

// pattern compiles an expression for a whole word, in which _ also stands for -.
// Bash gets these expressions too, so they keep to POSIX.
func pattern(expression string) *regexp.Regexp {
	return regexp.MustCompilePOSIX("^(" + strings.ReplaceAll(expression, "_", "[-_]") + ")$")
}

var byProgram = func() map[string]*launcher {
	rows := map[string]*launcher{}
	for _, row := range table {
		for program := range strings.FieldsSeq(row.programs) {
			rows[program] = row
		}
	}
	return rows
}()

// rowOf returns the row of a program or a module, or nil.
func rowOf(name string) *launcher {
	for end := len(name); end > 0; end = strings.LastIndexByte(name[:end-1], '.') + 1 {
		if row := byProgram[name[:end]]; row != nil {
			return row
		}
	}
	return nil
}

// Knows reports whether a program or a Python module is in the table.
func Knows(name string) bool { return rowOf(name) != nil }
