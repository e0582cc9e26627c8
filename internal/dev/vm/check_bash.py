#!/usr/bin/env python3
"""Run tasks under other builds of bash, with no virtual machine.

Each case must end as it says under every bash given.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

from lab import Score

FILES = {
    "env.sh": "export FROM=env; false\n",
    "bin/conda": '#!/bin/sh\necho \'conda() { export CONDA_DEFAULT_ENV=$2; }\'\n',
    "modules/init/bash": "module() { export LOADED=$2; }\n",
}
CASES: list[tuple[str, int, str | None]] = [  # the file, then the exit status and the output of its task
    ("echo plain", 0, "plain"),
    ("sh -c 'exit 7'", 7, ""),
    ("cd /usr\nX=1\nprintenv PWD", 0, "/usr"),
    ("cd /nowhere\necho ran", 1, None),
    ("source ./env.sh\nprintenv FROM", 0, "env"),
    ("set -eu\nsource ./env.sh\nprintenv FROM", 0, "env"),
    ("source ./missing.sh\necho ran", 1, None),
    ("[ -f none ] && . none\necho ran", 0, "ran"),
    ("source ./env.sh; printenv FROM #gq mask=no", 0, "env"),
    ("sh -c 'exit 3' | cat", 3, ""),
    ("set -eu\nyes | head -1", 0, "y"),
    ("sh -c 'exit 4' & sleep 0.1", 4, ""),
    ("nohup sh -c 'exit 5' &", 5, ""),
    ("sleep 60 & kill $!; echo stopped", 0, None),
    ("set -eu\ntrue & true & wait; echo both", 0, "both"),
    ("set -eu\nsleep 0.1 & echo one", 0, "one"),
    ("set -eu\n(sleep 0.1 & echo sub)", 0, "sub"),
    ("CUDA_VISIBLE_DEVICES=5 printenv CUDA_VISIBLE_DEVICES", 0, "0"),
    ("cat <<END\ntext\nEND", 0, "text"),
    ("f() { echo $1; }\nf called", 0, "called"),
    ("A=(x)\n#gq each\nfor a in \"${A[@]}\"; do echo $a; done", 0, "x"),
    ("conda activate ml\nprintenv CONDA_DEFAULT_ENV", 0, "ml"),
    ("set -eu\nconda activate ml\nprintenv CONDA_DEFAULT_ENV", 0, "ml"),
    ("module load cuda\nprintenv LOADED", 0, "cuda"),
    ("set -u\nmodule load cuda\nprintenv LOADED; echo $none", 127, None),
    ("echo " + "é" * 100_000 + " | wc -c", 0, "200001"),
]


def check(bash: str, home: Path, score: Score) -> None:
    for name, text in FILES.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
        (home / name).chmod(0o755)
    (home / "bin/bash").symlink_to(os.path.abspath(bash))
    (home / "task_queue.txt").write_text("".join(text + "\n#gq reset\n" for text, _, _ in CASES))
    env = {"HOME": str(home), "PATH": f"{home}/bin:/usr/bin:/bin", "MODULESHOME": f"{home}/modules", "LANG": "C.UTF-8"}

    def gpuqueue(*args: str) -> str:
        return subprocess.run([os.environ["GPUQUEUE_BIN"], *args], cwd=home, env=env, capture_output=True, text=True, timeout=300).stdout

    version = subprocess.check_output([bash, "-c", "echo $BASH_VERSION"], text=True).strip()
    gpuqueue("--simulate", "1", "--pause-after", "0", "--exit-when-empty")
    tasks = json.loads(gpuqueue("status", "--all", "--json"))["tasks"]
    for (text, status, output), t in zip(CASES, tasks, strict=True):
        log = Path(t["log"]).read_text().strip() if t["log"] else t["reason"]
        good = t["exit_code"] == status and output in (None, log)
        score.expect(f"{version} {text[:70]!r}", good, "" if good else f"exit {t['exit_code']}, {log[:300]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bash", nargs="+")
    score = Score()
    for bash in parser.parse_args().bash:
        with tempfile.TemporaryDirectory() as home:
            check(bash, Path(home), score)
    score.finish()


if __name__ == "__main__":
    main()
