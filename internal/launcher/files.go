package launcher

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// maxFile is far above the size of any config or hostfile.
const maxFile = 1 << 20

// Files reads the files that launchers name, each once. The zero value is ready.
type Files struct {
	seen map[string]fileContent
}

type fileContent struct {
	text string
	err  error
}

var errUnreadable = errors.New("not a small, plain file at a known path")

// read does not wait for a mount that hangs.
func (f *Files) read(path string) (string, error) {
	if !shell.IsKnown(path) {
		return "", errUnreadable
	}
	if content, ok := f.seen[path]; ok {
		return content.text, content.err
	}
	data, err := aside.Do(path, func() ([]byte, error) {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		if !info.Mode().IsRegular() || info.Size() > maxFile {
			return nil, errUnreadable
		}
		return os.ReadFile(path)
	})
	if f.seen == nil {
		f.seen = map[string]fileContent{}
	}
	f.seen[path] = fileContent{string(data), err}
	return string(data), err
}

// readNamed reads the file that a flag names. Where it cannot, the call's settings are not known in full.
func (c *Call) readNamed(flag, path string) (content string, ok bool) {
	content, err := c.files.read(c.scope.Resolve(path))
	if err != nil {
		c.unread = flag + " " + text.Clip(strings.ReplaceAll(path, shell.Unknown, "…"), 60) + ", which cannot be read,"
	}
	return content, err == nil
}

// imply gives the call a setting from a file, unless a flag overrules it.
func (c *Call) imply(name, value string) {
	if value != "" && !c.has(name) {
		c.settings[name] = value
	}
}

// learnAccelerateConfig reads --config_file, or else the file that `accelerate config` writes. JSON is YAML too.
func learnAccelerateConfig(c *Call) {
	var content string
	if name, path := c.setting("--config_file --config"); name != "" {
		content, _ = c.readNamed(name, path)
	} else if c.Within != OnlyOwn {
		content, _ = c.files.read(c.scope.Resolve(c.defaultAccelerateConfig())) // most users have none
	}
	var config struct {
		Type      string `yaml:"distributed_type"`
		CPU       bool   `yaml:"use_cpu"`
		Processes string `yaml:"num_processes"`
		Machines  string `yaml:"num_machines"`
		GPUs      string `yaml:"gpu_ids"`
	}
	_ = yaml.Unmarshal([]byte(content), &config) // what does not fit is left out, and accelerate will name the fault

	if (config.CPU || config.Type == "MULTI_CPU") && !c.has("--multi_gpu") {
		c.imply("--cpu", "true")
	}
	if !c.has("--num_processes") {
		c.imply("--gpu_ids", config.GPUs)
	}
	c.imply("--num_processes", config.Processes)
	c.imply("--num_machines", config.Machines)
}

func (c *Call) defaultAccelerateConfig() string {
	lookUp := func(name string) string {
		if value, set := c.variable(name); set {
			return value
		}
		return os.Getenv(name)
	}
	cache := cmp.Or(lookUp("XDG_CACHE_HOME"), lookUp("HOME")+"/.cache")
	return cmp.Or(lookUp("HF_HOME"), cache+"/huggingface") + "/accelerate/default_config.yaml"
}

// defaultHostfile is the one that deepspeed reads unless it is given another.
const defaultHostfile = "/job/hostfile"

var hostLine = regexp.MustCompile(`(?m)^[ \t]*[^#\s]\S*[ \t]+slots=(\d+)`)

// learnHostfile finds out over how many machines deepspeed spreads, and how many GPUs it would take on the first.
func learnHostfile(c *Call) {
	var content string
	if name, path := c.setting("--hostfile -H"); name == "" {
		content, _ = c.files.read(defaultHostfile)
	} else if path != "" && path != "/dev/null" && !strings.EqualFold(path, "none") { // the usual ways to say that there is none
		var ok bool
		content, ok = c.readNamed(name, path)
		if !ok {
			c.imply("--num_nodes", shell.Unknown)
		}
	}
	hosts := hostLine.FindAllStringSubmatch(content, -1)

	if name, list := c.setting(c.lists); name != "" {
		c.settings["--num_nodes"] = strconv.Itoa(strings.Count(list, "@") + 1)
	} else if len(hosts) > 0 {
		c.imply("--num_nodes", strconv.Itoa(len(hosts)))
	}
	if name, _ := c.setting("--exclude -e"); name != "" {
		c.unread = name
	} else if len(hosts) > 0 && !c.has(c.lists) && !c.has(c.factors[0]) {
		c.imply("--num_gpus", hosts[0][1])
	}
}
