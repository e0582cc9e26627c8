#!/usr/bin/env python3
"""A real Docker daemon, with a stand-in for NVIDIA's hook.

Docker tells that hook which GPUs to give in NVIDIA_VISIBLE_DEVICES, which the containers print.
"""

import json

from lab import Guest, Lab, Score, Task

RUN = "docker run --rm --network none"
FILE = "docker.txt"
FLAGS = f"--file {FILE}"


def prepare(g: Guest) -> None:
    g.root("""cp /opt/nvidia-container-runtime-hook /usr/bin/
              mkdir -p /etc/docker; echo '{"bridge": "none", "iptables": false}' > /etc/docker/daemon.json
              systemctl start docker
              mkdir -p /tmp/box/bin; cp /bin/busybox /tmp/box/bin; for tool in sh sleep env; do ln -s busybox /tmp/box/bin/$tool; done
              tar -C /tmp/box -c . | docker import -c 'ENV PATH=/bin' - box""", timeout=600)


def start_runner(g: Guest) -> int:
    return g.spawn(f"gpuqueue {FLAGS} --simulate 4 --only 2,3 --grace 3s --pause-after 0", "/tmp/docker.log")


def add(g: Guest, line: str) -> int:
    g.append(line, file=FILE)
    return int(max(t["id"] for t in g.tasks(FLAGS)))


def ended(g: Guest, number: int) -> Task:
    g.run(f"gpuqueue wait {FLAGS} {number}")
    return next(t for t in g.tasks(FLAGS) if t["id"] == number)


def is_running(g: Guest, name: str) -> bool:
    return bool(g.sh(f"docker ps --quiet --filter name={name}"))


def gpus(g: Guest, score: Score) -> None:
    task = ended(g, add(g, f"{RUN} box sh -c 'exit 7'"))
    score.expect("the container's exit status is the task's", task["exit_code"] == 7, task["exit_code"])

    for flags, options, wanted in [
        ("--gpus all", "", "2"),
        ("--gpus 1 -e CUDA_VISIBLE_DEVICES=3", "", "2"),
        ("--gpus '\"device=0,1\",capabilities=compute'", "", "2,3"),
        ("--gpus device={gpu}", "#gq gpus=2", "2,3"),
        ("$(echo --gpus all)", "#gq gpus=2", "2,3"),
        ("--gpus device=0", "#gq mask=no", "0"),
    ]:
        number = add(g, f"{RUN} {flags} box env {options}")
        ended(g, number)
        seen = g.run(f"gpuqueue logs {FLAGS} {number} | grep VISIBLE").output.split()
        score.expect(f"{flags} {options} gives GPUs {wanted}", set(seen) == {f"NVIDIA_VISIBLE_DEVICES={wanted}"}, seen)

    task = ended(g, add(g, f"{RUN} -d --name detached --gpus all box sleep 999"))
    score.expect("-d is warned of", task.get("warnings"), task["state"])
    g.run("docker rm -f detached")


def stopping(g: Guest, runner: int, score: Score) -> None:
    """Without --init, sleep is the container's first process, and so ignores TERM."""
    task = ended(g, add(g, f"{RUN} -d --name failing --gpus all box sleep 999; exit 3"))
    score.expect("a task that fails takes its container along", task["exit_code"] == 3 and not is_running(g, "failing"), task["state"])

    for name, flag, limit in [("init", "--init", ""), ("plain", "", ""), ("timed", "", "#gq time=40s"), ("alone", "", "")]:
        number = add(g, f"{RUN} --name {name} {flag} --gpus all box sleep 999 {limit}")
        started = g.until(f"docker ps | grep {name}")
        if name == "alone":
            g.sh(f"kill {runner}")
            g.until(f"! kill -0 {runner}")
        if not limit:
            g.sh(f"gpuqueue cancel {FLAGS} {number}")
        task = ended(g, number)
        score.expect(f"the container has gone when its task has ended ({name})", started and not is_running(g, name), task["state"])
        g.run(f"docker rm -f {name}")


def avoid_containers(g: Guest, score: Score) -> None:
    for flags, busy in [("--gpus all", [0, 1, 2, 3]), ("--gpus 2", [0, 1]), ("--gpus '\"device=1,3\"'", [1, 3]), ("-e NVIDIA_VISIBLE_DEVICES=all", [])]:
        g.sh(f"{RUN} -d --name other {flags} box sleep 999")
        for _ in range(3):  # under emulation Docker can miss its five seconds
            status, output = g.run("gpuqueue gpus --json --simulate 4 --avoid-containers")
            if status == 0 and "possibly" not in output:
                break
        found = [gpu["index"] for gpu in json.loads(output)["gpus"] if not gpu["idle"]] if status == 0 else output
        score.expect(f"--avoid-containers sees {flags}", found == busy, found)
        g.sh("docker rm -f other")


def main() -> None:
    score = Score()
    with Lab() as lab:
        guest = lab.machine(systemd=True, memory=900)
        prepare(guest)
        runner = start_runner(guest)
        gpus(guest, score)
        stopping(guest, runner, score)
        avoid_containers(guest, score)
    score.finish()


if __name__ == "__main__":
    main()
