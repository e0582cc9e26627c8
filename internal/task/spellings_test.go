package task_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLaunchersAreFoundBehindOtherWrappers(t *testing.T) {
	home := launcherHome(t)
	for text, want := range map[string]int{
		"uv run --no-sync -m torch.distributed.run --nproc_per_node 2 a.py":    2,
		"uv run --module accelerate.commands.launch --num_processes 2 a.py":    2,
		"uvx --from vllm vllm serve m -tp 2":                                   2,
		"xvfb-run -a deepspeed --include localhost:0,1 a.py":                   2,
		`sg docker -c "docker run --gpus 2 img"`:                               2,
		"python3 -m recipe.dapo.main_dapo trainer.n_gpus_per_node=4":           4,
		"nsys profile -o ./out torchrun --nproc_per_node 2 a.py":               2,
		"uv run --env-file ./.env --python python3.11 torchrun --nproc 2 a.py": 2,
		"/usr/bin/time -p torchrun --nproc 2 a.py":                             2,
		"singularity exec --nohttps a.sif torchrun --nproc 2 a.py":             2,
		"nohup ./compare torchrun --nproc 2":                                   -1,
		"nohup sglang.local --tp 2":                                            -1,
	} {
		if got := lastTaskIn(t, home, text).GPUs; got != want {
			t.Errorf("%q asks for %d GPUs, want %d", text, got, want)
		}
	}
}

func TestOnlySomeVerbsReadTheNumberOfProcesses(t *testing.T) {
	home := launcherHome(t)
	for command, want := range map[string]int{
		"swift rlhf --model m":           4,
		"xtuner train a.py":              4,
		"megatron export --model m":      4,
		"swift export --adapters a":      -1,
		"llamafactory-cli export a.yaml": -1,
	} {
		if got := lastTaskIn(t, home, "export NPROC_PER_NODE=4\n"+command).GPUs; got != want {
			t.Errorf("%q asks for %d GPUs, want %d", command, got, want)
		}
	}
}

func TestAContainerUnderAnotherGroupGetsTheTasksGPUs(t *testing.T) {
	sg := filepath.Join(t.TempDir(), "sg")
	err := os.WriteFile(sg, []byte("#!/bin/sh\nexec sh -c \"$3\"\n"), 0o700)
	if err != nil {
		t.Fatal(err)
	}

	want := `run LABEL --gpus "device=2,3" img`
	checkLaunches(t, map[string]string{
		sg + ` docker -c "docker run --gpus all img"`: want,
		sg + ` docker -c 'docker run --gpus all img'`: want,
	})
}

func TestALauncherIsFoundAfterAnImageFromTheEnvironment(t *testing.T) {
	const image = "I=$(cat <<< a.sif) #gq setup\n"
	checkLaunches(t, map[string]string{
		image + "apptainer exec --nv $I deepspeed --include localhost:0,1 a.py": "[2,3 2,3] exec --nv a.sif deepspeed --master_port=4000 a.py",
		image + "apptainer exec $I python -m deepspeed -i localhost:0 a.py":     "[2,3 2,3] exec a.sif python -m deepspeed --master_port=4000 a.py",
		image + "docker run --gpus all $I deepspeed --num_gpus 2 a.py":          `run LABEL --gpus "device=2,3" a.sif deepspeed --master_port=4000 a.py`,

		"F=$(cat <<< --rm) #gq setup\ndocker run --gpus all $F deepspeed python a.py": `run LABEL --gpus "device=2,3" --rm deepspeed python a.py`,
	})
}

func TestDeviceNumbersInOtherPlaces(t *testing.T) {
	home := launcherHome(t)
	for text, want := range map[string]string{
		"go() { fit --gpu $1; }\ngo 3":                       "--gpu 3 is beyond",
		"go() { local g=$2; fit --device cuda:$g; }\ngo a 1": "cuda:1 is beyond",
		"fit --cuda_visible_devices 2":                       "is beyond",
		"fit --gpu_no 2":                                     "is beyond",
		"fit --gpu_devices 2 3":                              "is beyond",
		`fit --gpus "0 1"`:                                   "is beyond",

		"go() { fit --gpu $1; }\ngo 0":                                 "",
		"go() { echo \"gpu=$1\"; CUDA_VISIBLE_DEVICES=$1 fit; }\ngo 3": "",
		"G=3\necho \"on gpu=$G\" && CUDA_VISIBLE_DEVICES=$G fit":       "",
		"fit --gpu_devices 2 --gpu_nodes 2":                            "",
	} {
		said := strings.Join(lastTaskIn(t, home, text).Warnings, "\n")
		if !strings.Contains(said, want) || want == "" && said != "" {
			t.Errorf("%q says %q, want %q", text, said, want)
		}
	}
}

func TestALookUpMayGuardSetUp(t *testing.T) {
	checkLaunches(t, map[string]string{
		"if command -v torchrun &>/dev/null; then N=1; else N=2; fi\npython $N": "1",
		"N=2\ncommand -v no-such-program >/dev/null && N=1\npython $N":          "2",
		"type no-such-program >/dev/null 2>&1 || export N=3\npython $N":         "3",
		"if ! hash no-such-program 2>/dev/null; then N=4; fi\npython $N":        "4",
		"N=5\ncommand python >/dev/null && N=1\npython $N":                      "5",
	})
}

func TestNerdctlIsConfinedAsDockerIs(t *testing.T) {
	checkLaunches(t, map[string]string{
		"nerdctl run --gpus all img":                    `run LABEL --gpus "device=2,3" img`,
		"nerdctl --namespace lab run --rm --gpus 2 img": `--namespace lab run LABEL --gpus "device=2,3" --rm img`,
	})
}
