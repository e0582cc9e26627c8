package task_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

// launcherHome makes a home with the files that launchers name, and with launchers that print their arguments.
func launcherHome(t *testing.T) string {
	home := bashHome(t)
	const show = "#!/bin/sh\necho \"$@\"\n"
	for name, content := range map[string]string{
		"bin/docker": show, "bin/nerdctl": show, "bin/podman": show, "bin/deepspeed": show, "bin/accelerate": show, "bin/torchrun": show, "bin/tune": show, "bin/python": show,
		"bin/apptainer": "#!/bin/sh\necho \"[$APPTAINERENV_CUDA_VISIBLE_DEVICES $SINGULARITYENV_CUDA_VISIBLE_DEVICES]\" \"$@\"\n",
		"bin/sudo":      "#!/bin/sh\nexec env -i PATH=\"$PATH\" \"$@\"\n",
		".env":          "TAG=x\nCUDA_VISIBLE_DEVICES=0\n",
		"flags":         "--include localhost:0\n",
		"two.yaml":      "distributed_type: MULTI_GPU\nnum_processes: 2\ngpu_ids: 0,1\n",
		"cpu.yaml":      "use_cpu: true\nnum_processes: 4\n",
		"sub/wide.json": `{"num_processes": 8, "num_machines": 2}`,
		"one-host":      "# ours\nlocalhost slots=4\n",
		"two-hosts":     "a slots=4\nb slots=4\n",

		"hf/accelerate/default_config.yaml": "num_processes: 3\ngpu_ids: all\n",
	} {
		path := filepath.Join(home, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o700)); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("HOME", home)
	t.Setenv("HF_HOME", "")
	t.Setenv("XDG_CACHE_HOME", "")
	return home
}

func lastTaskIn(t *testing.T, home, text string) *task.Task {
	t.Helper()
	chunks, err := taskfile.ParseText(text+"\n", taskfile.Config{Dir: home})
	if err != nil {
		t.Fatal(err)
	}
	tasks := chunks[len(chunks)-1].Tasks
	return tasks[len(tasks)-1]
}

var attemptLabel = regexp.MustCompile(`--label=gpuqueue\.attempt=\w+`)

// checkLaunches runs each text on GPUs 2 and 3 with port 4000, and compares what it prints.
func checkLaunches(t *testing.T, cases map[string]string) {
	t.Helper()
	home := launcherHome(t)
	for text, want := range cases {
		got := attemptLabel.ReplaceAllString(runUnderBash(t, home, lastTaskIn(t, home, text), task.Launch{}), "LABEL")
		if got != want+" (0)" {
			t.Errorf("%q gives\n%s, want\n%s", text, got, want)
		}
	}
}

func TestAMaskFromAFileIsOverruled(t *testing.T) {
	cases := map[string]string{}
	for _, text := range []string{
		"export $(xargs < .env) && show",
		"export $(grep -v '^#' .env | xargs)\nshow",
		"declare -x $(cat .env); show",
		"set -a; . ./.env; set +a; show",
		"set -a\nsource .env\nshow",
		`while read -r line; do export "$line"; done < .env; show`,
		`eval "$(sed 's/^/export /' .env)" && show`,
		"env $(cat .env) show",
		"set -eu\nnohup env -u A $(xargs < .env) show 2>&1",
		"V=(A=1 CUDA_VISIBLE_DEVICES=0)\nenv \"${V[@]}\" show",
		"bash -c 'env $(cat .env) show'",
		"bash -c 'export $(cat .env); show'",
		`sh -c ". ./.env && show"`,
		"sudo bash -c 'CUDA_VISIBLE_DEVICES=0 show'",
		"flock lock -c 'CUDA_VISIBLE_DEVICES=0 show'",
		`flock lock -c "CUDA_VISIBLE_DEVICES=0 show"`,
	} {
		cases[text] = "[2,3]"
	}
	cases["env $(cat .env) printenv TAG"] = "x"
	checkLaunches(t, cases)
}

func TestLaunchersStayInPlaceWhereverTheirFlagsComeFrom(t *testing.T) {
	cases := map[string]string{}
	for _, text := range []string{
		"deepspeed --num_nodes=1 --num_gpus=2 a.py -i x",
		"deepspeed --hostfile one-host --include localhost:0,1 a.py -i x",
		"deepspeed -H two-hosts --num_nodes 1 a.py -i x",
		"WHERE='--include localhost:0'\ndeepspeed $WHERE a.py -i x",
		"set -u\nW=(--include \"localhost:$RANDOM\")\ntimeout 9 deepspeed \"${W[@]}\" a.py -i x",
		"deepspeed ${W:---num_gpus 2} a.py -i x",
		"deepspeed $(cat flags) a.py -i x",
		`deepspeed ""$(cat flags) a.py -i x`,
		"RUN='deepspeed" + strings.Repeat(" --num_gpus 2", 60) + " a.py -i x'\n$RUN",
		"deepspeed $(cat flags) a.py -i x | cat &",
		"RUN='deepspeed --num_gpus 2 a.py'\n$RUN -i x",
		"RUN='deepspeed --num_gpus 2 a.py -i x'\neval $RUN",
		"RUN='deepspeed --num_gpus 2 a.py -i x'\nbash -c \"$RUN\"",
		"go() { deepspeed \"$@\"; }\ngo --num_gpus 2 a.py -i x",
		"bash -c 'deepspeed $(cat flags) a.py -i x'",
		"sh -c 'deepspeed --num_gpus 2 a.py -i x'",
	} {
		cases[text] = "--master_port=4000 a.py -i x"
	}
	cases["accelerate launch --config_file two.yaml a.py"] = "launch --main_process_port=4000 --gpu_ids=all --config_file two.yaml a.py"
	cases["accelerate launch --gpu-ids 0 a.py #gq mask=no"] = "launch --main_process_port=4000 --gpu_ids=2,3 a.py"
	cases["cd sub\naccelerate launch --config_file wide.json a.py"] = "launch --gpu_ids=all --config_file wide.json a.py"
	cases["deepspeed -H two-hosts a.py #gq mask=no"] = "-H two-hosts a.py"
	cases["nohup python a.py --strategy deepspeed 2>&1"] = "a.py --strategy deepspeed"
	checkLaunches(t, cases)
}

func TestPortsBecomeTheTasksOwn(t *testing.T) {
	const own = "--rdzv_endpoint=localhost:4000"
	checkLaunches(t, map[string]string{
		"torchrun --rdzv-backend=c10d a.py":                                     own + " --rdzv-backend=c10d a.py",
		"tune run --rdzv_endpoint localhost:29500 recipe":                       "run " + own + " recipe",
		"A=\"--master_port $RANDOM --nproc 2\"\ntorchrun $A a.py":               "--master_port=4000 --nproc 2 a.py",
		"python -um torch.distributed.run --master_port=1 a.py":                 "-um torch.distributed.run --master_port=4000 a.py",
		"torchrun --standalone a.py":                                            "--standalone a.py",
		"torchrun --rdzv_backend etcd --rdzv_endpoint h:1 a.py":                 "--rdzv_backend etcd --rdzv_endpoint h:1 a.py",
		"N=2\ntorchrun --nnodes $N --rdzv_endpoint h:1 a.py":                    "--nnodes 2 --rdzv_endpoint h:1 a.py",
		"torchrun --nnodes $(echo 2) --master_port 1 a.py":                      "--nnodes 2 --master_port 1 a.py",
		"torchrun --master_port 1 a.py >/dev/null & torchrun --master_port 2 b": "--master_port 2 b",

		"NODE_RANK=1 torchrun $(echo --nnodes 2 --master_port 1) a.py":          "--nnodes 2 --master_port 1 a.py",
		"export MASTER_PORT=29500\nprintenv MASTER_PORT":                        "4000",
		"P=29500\nNNODES=1 NODE_RANK=0 env MASTER_PORT=$P printenv MASTER_PORT": "4000",
		"export MASTER_PORT=29500 WORLD_SIZE=2\nRANK=1 printenv MASTER_PORT":    "29500",
		"MASTER_PORT=29500\ntorchrun --nnodes 2 --master_port $MASTER_PORT a":   "--nnodes 2 --master_port 29500 a",
	})
}

func TestContainersGetTheTasksGPUs(t *testing.T) {
	const gpus = `run LABEL --gpus "device=2,3" `
	const cdi = "run LABEL --device nvidia.com/gpu=2 --device nvidia.com/gpu=3 "
	checkLaunches(t, map[string]string{
		"docker run --rm --gpus all img fit --gpus 1":                      gpus + "--rm img fit --gpus 1",
		"docker run -v a.py:/a.py -w /x --gpus=2 img":                      gpus + "-v a.py:/a.py -w /x img",
		`sudo docker -H x container run --gpus '"device=0,1"' img`:         "-H x container " + gpus + "img",
		"docker run --gpus device={gpu} img #gq mask=no":                   gpus + "img",
		"docker run --gpus all -e CUDA_VISIBLE_DEVICES img":                gpus + "img",
		"docker run --gpus all --env=CUDA_VISIBLE_DEVICES=5,6 img":         gpus + "img",
		`bash -c "docker run --gpus all img"`:                              gpus + "img",
		`sh -c 'docker run --gpus all img'`:                                gpus + "img",
		"O=\"-u $(echo 7) --gpus all\"\ndocker run $O img":                 gpus + "-u 7 img",
		"O=(--gpus all -e \"A=$(echo 7)\")\ndocker run \"${O[@]}\" img":    gpus + "-e A=7 img",
		"D='docker run --gpus all'\n$D img":                                gpus + "img",
		"docker run --gpus all img sh -c 'CUDA_VISIBLE_DEVICES=6,7 fit'":   gpus + "img sh -c CUDA_VISIBLE_DEVICES=0,1 fit",
		"docker run --gpus all img env CUDA_VISIBLE_DEVICES=6,7 fit":       gpus + "img env CUDA_VISIBLE_DEVICES=0,1 fit",
		"docker run --gpus all img deepspeed --include localhost:6,7 a.py": gpus + "img deepspeed --master_port=4000 a.py",
		"docker run --gpus all img torchrun a.py":                          gpus + "img torchrun --master_port=4000 a.py",
		"docker run --gpus all --env-file .env img":                        gpus + "-e CUDA_VISIBLE_DEVICES=0,1 --env-file .env img",
		"docker run --gpus all --privileged img":                           gpus + "-e CUDA_DEVICE_ORDER=PCI_BUS_ID -e CUDA_VISIBLE_DEVICES=2,3 --privileged img",
		"docker run --gpus 'all,capabilities=utility' img":                 `run LABEL --gpus "device=2,3",capabilities=utility img`,
		"docker run $(echo --gpus all) img":                                `run --gpus "device=2,3" LABEL -e NVIDIA_VISIBLE_DEVICES=2,3 img`,
		"docker run --runtime=nvidia -e NVIDIA_VISIBLE_DEVICES=0 img":      "run LABEL -e NVIDIA_VISIBLE_DEVICES=2,3 --runtime=nvidia img",
		"docker run --device nvidia.com/gpu=all --device /dev/fuse img":    cdi + "--device /dev/fuse img",
		"podman run --gpus all img":                                        cdi + "img",
		"docker run --gpus all -e CUDA_VISIBLE_DEVICES=1 img #gq mask=no":  "run LABEL --gpus all -e CUDA_VISIBLE_DEVICES=1 img",
		"docker build -t run .":                                            "build -t run .",

		"apptainer exec --nv --containall a.sif fit":                      "[2,3 2,3] exec --nv --containall a.sif fit",
		"APPTAINERENV_CUDA_VISIBLE_DEVICES=0 apptainer run -e a.sif":      "[2,3 2,3] run -e a.sif",
		"apptainer exec --env=CUDA_VISIBLE_DEVICES=0 a.sif fit":           "[2,3 2,3] exec --env CUDA_VISIBLE_DEVICES=2,3 a.sif fit",
		"apptainer exec --env A=1,CUDA_VISIBLE_DEVICES=0 a.sif fit":       "[2,3 2,3] exec --env A=1,CUDA_VISIBLE_DEVICES=2,3 a.sif fit",
		"apptainer exec --env-file .env a.sif fit":                        "[2,3 2,3] exec --env CUDA_VISIBLE_DEVICES=2,3 --env-file .env a.sif fit",
		"apptainer exec --nv -B /x a.sif deepspeed --num_gpus 2 a.py":     "[2,3 2,3] exec --nv -B /x a.sif deepspeed --master_port=4000 a.py",
		`apptainer exec -e a.sif bash -c "deepspeed -i localhost:0 a.py"`: "[2,3 2,3] exec -e a.sif bash -c deepspeed --master_port=4000  a.py",
	})
}

// Typed flags are changed in Go, and others by bash. This holds the two equal.
func TestFlagsChangeAlikeWhetherTypedOrNot(t *testing.T) {
	home := launcherHome(t)
	for program, flags := range map[string][]string{
		"deepspeed":         {"--num_gpus 2", "--module", "-i localhost:0", "--master_port=1", "--launcher x", "--new_switch"},
		"accelerate launch": {"--gpu_ids 0", "--multi_gpu", "-m", "--main-process-port 1", "--mixed_precision no"},
		"docker run":        {"--gpus all", "--rm", "-v a.py", "-eCUDA_VISIBLE_DEVICES=1", "-p80:80", "-tv x:y", "-e NVIDIA_VISIBLE_DEVICES"},
	} {
		for _, first := range flags {
			for _, second := range flags {
				arguments := first + " " + second + " a.py " + flags[0]
				run := func(text string) string {
					return attemptLabel.ReplaceAllString(runUnderBash(t, home, lastTaskIn(t, home, text), task.Launch{}), "")
				}
				typed, expanded := run(program+" "+arguments), run("A='"+arguments+"'\n"+program+" $A")
				if typed != expanded {
					t.Errorf("%s %s gives\n%s when typed, and\n%s from a variable", program, arguments, typed, expanded)
				}
			}
		}
	}
}

func TestLaunchersGiveTheirCounts(t *testing.T) {
	home := launcherHome(t)
	for text, want := range map[string]int{
		"N=${N_OF_TEST:-4}\nA=\"--nproc_per_node $N --master_addr $(hostname)\"\ntorchrun $A a.py": 4,
		"A=(--nproc-per-node \"${1:-3}\" --rdzv_id $RANDOM)\ntorchrun \"${A[@]}\" a.py":            3,
		"torchrun --nproc_per_node ${N_OF_TEST:=2} a.py":                                           2,
		"N=2; torchrun --nproc_per_node $N a.py; N=8":                                              2,
		"$PYTHON -m torch.distributed.launch --nproc_per_node=2 a.py":                              2,
		"go() { uv run torchrun --nproc_per_node=$1 a.py; }\ngo 3":                                 3,
		"srun -J megatron torchrun --nproc_per_node 2 a.py":                                        2,
		"tune run --nproc_per_node 2 full_finetune_distributed --config x":                         2,

		"export CUDA_VISIBLE_DEVICES=${GPUS_OF_TEST:-0,1,2}\nfit":         3,
		"export CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-0,1,2}\nfit": -1,

		"accelerate launch --config_file two.yaml a.py":                     2,
		"accelerate launch --config_file ~/two.yaml --num_processes 1 a.py": 1,
		"cd sub && accelerate launch --config_file=wide.json a.py":          4,
		"accelerate launch --config_file cpu.yaml a.py":                     -1,
		"export HF_HOME=~/hf\naccelerate launch a.py":                       3,
		"accelerate launch a.py":                                            -1,
		"deepspeed --hostfile one-host a.py":                                4,
		"deepspeed --hostfile two-hosts --include a:2,3 a.py":               2,

		"vllm serve lab/model -tp 2 --pipeline-parallel-size=2":                           4,
		"python -m vllm.entrypoints.openai.api_server --model m --tensor-parallel-size 2": 2,
		"python -m sglang.launch_server --model-path m --tp 2 --dp 2":                     4,
		"python -m sglang.launch_server --tp 4 --dp 4 --enable-dp-attention --nnodes 2":   2,
		"python3 -m verl.trainer.main_ppo data.x=1 trainer.n_gpus_per_node=4":             4,
		"NPROC_PER_NODE=2 swift sft --model m":                                            2,
		"export NPROC_PER_NODE=4\nllamafactory-cli train a.yaml":                          4,
		"NPROC_PER_NODE=2 python a.py":                                                    -1,
		"./sglang.sh --tp 2":                                                              -1,

		"docker run --gpus all img":                                          -1,
		"docker run --gpus device=$CUDA_VISIBLE_DEVICES img":                 -1,
		"docker run --gpus 2 img":                                            2,
		`docker run --gpus '"device=1,3,5",capabilities=compute' img`:        3,
		"podman run --device nvidia.com/gpu=0 --device=nvidia.com/gpu=1 img": 2,
		"docker run -e NVIDIA_VISIBLE_DEVICES=4,5 img":                       2,
		"docker run --gpus all vllm/vllm-openai:v0.9 --model m -tp 4":        4,
		"docker run --gpus all img bash -c 'torchrun --nproc 2 a.py'":        2,
		"singularity exec --nv a.sif torchrun --nproc 2 a.py":                2,
	} {
		if got := lastTaskIn(t, home, text); got.GPUs != want || got.Problem != "" || len(got.Warnings) > 0 {
			t.Errorf("%q asks for %d GPUs, want %d (%s%q)", text, got.GPUs, want, got.Problem, got.Warnings)
		}
	}
}

func TestWhatIsUnknownIsWarnedOf(t *testing.T) {
	home := launcherHome(t)
	for text, want := range map[string]string{
		"torchrun $(cat flags) a.py":                        "among the flags of torchrun does not say how many",
		"torchrun $(cat flags) a.py #gq gpus=2":             "",
		"torchrun \"$SCRIPT_OF_TEST\" --lr 1":               "",
		"accelerate launch --config_file none.yaml a.py":    "none.yaml, which cannot be read",
		"sh -c 'deepspeed $W a.py' #gq gpus=2":              "may pick another's GPU",
		"deepspeed --hostfile two-hosts a.py":               "on 2 machines itself",
		"docker run --gpus $(pick) img":                     "--gpus does not say",
		"docker exec lab fit":                               "docker exec uses the GPUs that its container has",
		"docker-compose -f x.yaml up":                       "docker compose uses",
		"docker exec -e CUDA_VISIBLE_DEVICES={gpu} lab fit": "",
		"docker exec db backup #gq gpus=0":                  "",
		"docker run -itd img":                               "-d runs the work outside",
		"podman run --detach img":                           "-d runs the work outside",
		"docker run -i -t img":                              "needs a terminal",
		"docker run -t -v d:/d -eid=1 img fit -d":           "",
		"docker run --device /dev/nvidia0 img":              "may be another's",

		"CARD=3\nfit --device cuda:$CARD":           "cuda:3 is beyond",
		"ARGS='--gpu 3'\nfit $ARGS":                 "--gpu 3 is beyond",
		"fit --gpu_id=${CARD_OF_TEST:-2}":           "--gpu_id=2 is beyond",
		"#gq each\nfor g in 2; do a --gpu $g; done": "--gpu 2 is beyond",
		"yolo train device=2,3 epochs=9":            "device=2,3 is beyond",
		"fit trainer.devices=[2]":                   "is beyond",
		"fit --gpus 2,3":                            "is beyond",
		"fit --gpu-ids 0 1":                         "is beyond",
		"fit --cuda_device 1":                       "is beyond",
		"fit --cuda 3":                              "is beyond",

		"fit --gpus 4 --cuda 1 trainer.devices=2 --gpu_memory_utilization 0.9 --per_device 8 --gpu 0": "",
		"gpu=3; CUDA_VISIBLE_DEVICES=$gpu fit":                                                        "",
		"echo gpu 3":                                                                                  "",
		"docker run --gpus device=3 img":                                                              "",
		"accelerate launch --gpu_ids 3 a.py":                                                          "",
	} {
		got := lastTaskIn(t, home, text)
		said := got.Problem + strings.Join(got.Warnings, "\n")
		if !strings.Contains(said, want) || want == "" && said != "" {
			t.Errorf("%q says %q, want %q", text, said, want)
		}
	}
}
