#!/usr/bin/env python3
"""Cut the power while a queue drains and grows.

A cut kills qemu. A quick one needs no boot: it kills the processes and drops all that the
file system has not committed, as xfstests does.
"""

import argparse
import collections
import random
import re
import time

from lab import STATE, Guest, Lab, Score, tally

RUNNER = "gpuqueue --simulate 2 --pause-after 0"


def work_and_cut(guest: Guest, prefix: str, quick: bool) -> bool:
    """Let a few tasks run, cut the power, and report whether any did run."""
    before = len(guest.witnessed("ran"))
    work = f"/opt/appender {prefix} & {RUNNER} 2> /tmp/log & wait"
    life = guest.root(f"/opt/life '{work}' & echo $!") if quick else guest.sh(f"({work}) &")

    goal = before + random.randint(1, 12)
    patience = time.time() + 120
    while len(guest.witnessed("ran")) < goal and time.time() < patience:
        time.sleep(0.05)
    time.sleep(random.uniform(0, 1))
    worked = len(guest.witnessed("ran")) > before
    if not worked:
        print(guest.run("cat /tmp/log").output)

    if quick:
        guest.root(f"kill -9 {life}; sleep 0.05; xfs_io -x -c shutdown /home; until umount /home; do sleep 0.2; done; mount /home")
    else:
        guest.cut_power()
        guest.boot()
    return worked


def judge(guest: Guest, score: Score) -> None:
    print(guest.run(f"{RUNNER} --exit-when-empty 2>&1 | tail -1", timeout=900).output)
    tasks = guest.tasks()
    print("states:", dict(collections.Counter(t["state"] for t in tasks)))
    print("reasons:", dict(collections.Counter(t["reason"] for t in tasks if t["state"] != "done")))
    print("left in the file:", guest.run("tail -n +2 task_queue.txt | tr -s '\\0' | cat -v").output)

    state = {name: t["state"] for t in tasks for name in re.findall(r"echo ran (\S+)", t["command"])}
    durable = guest.witnessed("durable")
    unrun, twice = tally(durable, guest.witnessed("ran"))
    gone = [name for name in unrun if state.get(name) not in ("lost", "invalid")]
    print("durable, never ran, but shown:", dict(collections.Counter(state[name] for name in unrun if name not in gone)))
    score.expect(f"none of {len(durable)} durable lines is gone without a trace", durable and not gone, gone)
    score.expect("no line ran twice", not twice, twice)
    verdict = guest.sh(f"sqlite3 {STATE}/ledger.db 'PRAGMA integrity_check'")
    score.expect("the ledger is sound", verdict == "ok", verdict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file_system", nargs="?", choices=["ext4", "xfs"], default="ext4")
    parser.add_argument("seconds", nargs="?", type=float, default=300)
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()

    score = Score()
    with Lab() as lab:
        guest = lab.machine(home=args.file_system, memory=384)
        guest.sh("touch task_queue.txt; sync")
        deadline = time.time() + args.seconds
        worked: list[bool] = []
        while time.time() < deadline:
            worked.append(work_and_cut(guest, f"c{len(worked)}", args.quick))
            print(f"cut {len(worked)}: {len(guest.witnessed('durable'))} durable, {len(guest.witnessed('ran'))} ran", flush=True)
        score.expect(f"the runner worked before each of {len(worked)} cuts", all(worked))
        judge(guest, score)
    score.finish()


if __name__ == "__main__":
    main()
