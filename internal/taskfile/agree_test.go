package taskfile

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"gpuqueue/internal/task"
)

// These tests hold equal the ways to say one thing.

func pickFrom(random *rand.Rand, list string) string {
	choices := strings.Split(list, "|")
	return choices[random.IntN(len(choices))]
}

const (
	somePrograms = "train|./train|python|python3|/opt/bin/python|env|/usr/bin/env|nohup|bash|sh|eval|parallel|make|sudo|unset|torchrun|bin/torchrun|" +
		"accelerate|deepspeed|tmux|screen|tsp|setsid|conda|cd|mkdir|sleep|exit|wait|alias|time|if|sbatch|LR|A=1|-x|%1|f|'env'|e''nv"
	someArguments = "a.py|--lr=1|-i|-m|'-m'|-u|-d|-c|-p|=|'='|launch|activate|new|torchrun|torch.distributed.run|\"torch.distributed.run\"|--nproc_per_node=2|" +
		"CUDA_VISIBLE_DEVICES=0,1|CUDA_VISIBLE_DEVICES|'CUDA_VISIBLE_DEVICES=0,1 a'|cuda:3|--gpu 2|{gpu}|\"{id}\"|'{id}'|*.py|~|''|'a b'|it's|{|}|$A|\\ |–x|sbatch"
)

func someCommand(random *rand.Rand) string {
	command := pickFrom(random, pickFrom(random, "train|python")+"|"+pickFrom(random, somePrograms))
	for range random.IntN(4) {
		command += pickFrom(random, " | |  ") + pickFrom(random, someArguments)
	}
	return command
}

// verdict is what the last chunk was read as, apart from its text.
func verdict(chunks []*Chunk) string {
	c := chunks[len(chunks)-1]
	said := fmt.Sprintf("kind %d %q", c.Kind, c.Warnings)
	for _, t := range c.Tasks {
		said += fmt.Sprintf(" %+v %q %q", *t.Options, t.Problem, t.Warnings)
	}
	return said
}

func TestTheQuickPathAgreesWithTheParser(t *testing.T) {
	const above = "f() { CUDA_VISIBLE_DEVICES=0,1 a; }\n"
	random := rand.New(rand.NewPCG(1, 2))
	quick := 0
	for range 20_000 {
		command := someCommand(random)
		if !task.IsOrdinary(command, nil) {
			continue
		}
		quick++
		// A tab means what a space does, but is never ordinary.
		name, rest, hasArguments := strings.Cut(command, " ")
		parsed := name + "\t" + rest
		if !hasArguments {
			parsed = name + "\t''"
			command = name + " ''"
		}
		if task.IsOrdinary(parsed, nil) {
			t.Fatalf("%q does not reach the parser", parsed)
		}
		got, want := verdict(readTextChunks(t, above+command+"\n")), verdict(readTextChunks(t, above+parsed+"\n"))
		if got != want {
			t.Fatalf("%q reads as\n%s\nand through the parser as\n%s", command, got, want)
		}
	}
	if quick < 2000 {
		t.Errorf("only %d commands took the quick path", quick)
	}
}

func TestTextAndYAMLReadATaskAlike(t *testing.T) {
	const options = "gpus=1|gpus=2|GPUS = 2|gpus=x|gpus 2|--gpus=2|gpu=1|name=a|name='b c'|name=3|vram=1G|share=off|mask=No|mask=maybe|after=x|after=3-5|device=0,1|" +
		"env=A=1|env=CUDA_VISIBLE_DEVICES=0,1,2|dir=$HOME/x|dir=$NOWHERE|log=|sbatch='-p x'|time=1h|task|task=yes|each=no|setup=no|setup=false|setup=0|setup=maybe"
	random := rand.New(rand.NewPCG(3, 4))
	valid := 0
	for range 3000 {
		command := pickFrom(random, "train|train cuda:1|CUDA_VISIBLE_DEVICES=$G train|torchrun --nproc_per_node $N a.py")
		setup := pickFrom(random, "cd x|G=0,1|N=3|{ N=2; }|[ -d x ] && N=2|export CUDA_VISIBLE_DEVICES=0,1")
		var directives [2]string
		for range random.IntN(4) {
			directives[random.IntN(2)] += " " + pickFrom(random, options)
		}
		asText := fmt.Sprintf("%s\n#gq%s\n%s #gq%s\n", setup, directives[0], command, directives[1])
		asYAML := fmt.Sprintf("defaults: {setup: %q}\n#gq%s\n- %s #gq%s\n", setup, directives[0], command, directives[1])
		chunks := mustParseYAML(t, asYAML, Config{})
		fromText, fromYAML := readTextTasks(t, asText)[0], chunks[len(chunks)-1].Tasks[0]
		if (fromText.Problem == "") != (fromYAML.Problem == "") {
			t.Fatalf("%q has the problem %q, and in YAML %q", asText, fromText.Problem, fromYAML.Problem)
		}
		if fromText.Problem != "" {
			continue
		}
		valid++
		a, _ := json.Marshal(fromText)
		b, _ := json.Marshal(fromYAML)
		if string(a) != string(b) {
			t.Fatalf("%q gives\n%s\nand in YAML\n%s", asText, a, b)
		}
	}
	if valid < 1000 {
		t.Errorf("only %d tasks were valid", valid)
	}
}
