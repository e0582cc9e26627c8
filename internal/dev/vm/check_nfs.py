#!/usr/bin/env python3
"""A home on real NFS, shared by hosts a and b. The runner is on a."""

from __future__ import annotations

import argparse
import collections
import re
import statistics
import time
from collections.abc import Callable

from lab import STATE, Guest, Lab, Result, Score, Task, tally

RUNNER = "gpuqueue --simulate 2 --pause-after 0 --grace 2s"
HELD = " #gq after=never"


def task(name: str) -> str:
    return f"echo ran {name} > /dev/ttyS1"


def gated(name: str, status: int = 0) -> str:
    """A task that runs until /tmp/NAME appears on its host."""
    return f"{task(name)}; echo first words; until [ -e /tmp/{name} ]; do sleep 1; done; echo last words; exit {status} #gq name={name}"


class Site:
    """An empty queue with a runner on a."""

    def __init__(self, lab: Lab, score: Score) -> None:
        self.lab = lab
        self.expect = score.expect
        self.server = lab.server
        self.a, self.b = lab.clients
        self.runners: dict[Guest, int] = {}  # their process ids
        self.tag = f"t{int(time.time()) % 100000}x"  # starts the name of each task of this scenario
        self.odd: list[tuple[str, str]] = []  # what the last census found neither waiting nor done

    def __enter__(self) -> Site:
        self.a.sh(f"mv task_queue.txt {STATE} $(mktemp -d old.XXXX) 2> /dev/null || true")
        for client in self.lab.clients:
            client.root("echo 2 > /proc/sys/vm/drop_caches")
        self.start(self.a)
        return self

    def __exit__(self, *_: object) -> None:
        for guest in list(self.runners):
            self.stop(guest)
        for guest in self.lab.clients:
            if said := guest.run("grep -sv ' INF ' /tmp/log | cut -c 1-250 | tail -8; rm -f /tmp/log").output:
                print(f"     the runner on {guest.name} said:\n{said}", flush=True)

    def start(self, guest: Guest) -> bool:
        before = guest.run("cat /tmp/log 2> /dev/null | grep -c 'INF running'").output
        self.runners[guest] = guest.spawn(RUNNER, "/tmp/log")
        return guest.until(f"[ $(grep -c 'INF running' /tmp/log) -gt {before} ] || ! kill -0 {self.runners[guest]}") and self.up(guest)

    def up(self, guest: Guest) -> bool:
        return guest.run(f"kill -0 {self.runners[guest]}").status == 0

    def stop(self, guest: Guest) -> None:
        pid = self.runners.pop(guest)
        guest.run(f"kill {pid}")
        guest.until(f"! kill -0 {pid}", 60)

    def ran(self) -> list[str]:
        return [n for client in self.lab.clients for n in client.witnessed("ran") if n.startswith(self.tag)]

    def await_run(self, name: str, timeout: float = 120) -> float | None:
        """Return the seconds until a task had run, or None."""
        began = time.time()
        while name not in self.ran():
            if time.time() - began > timeout:
                return None
            time.sleep(0.1)
        return round(time.time() - began, 1)

    def named(self, name: str, guest: Guest | None = None) -> Task:
        return next((t for t in (guest or self.a).tasks() if f"ran {name} " in t["command"]), {})

    def census(self, wanted: list[str]) -> tuple[list[str], list[str]]:
        """The lines that are lost and those that are doubled, among those that ran and those that wait."""
        self.a.append(task(self.tag + "end"))
        self.await_run(self.tag + "end", 300)
        for _ in range(10):
            tasks = self.a.tasks()
            if not any(t["state"] == "running" or t["state"] == "waiting" and "never" not in t["reason"] for t in tasks):
                break
            time.sleep(3)
        waiting = [t["command"].split()[2] for t in tasks if t["state"] == "waiting"]
        self.odd = [(t["state"], t["command"][:60]) for t in tasks if t["state"] not in ("waiting", "done")]
        return tally(wanted, self.ran() + waiting)

    def rewrites(self) -> int:
        return int(re.findall(r"revision \w+-(\d+)", self.a.sh("head -1 task_queue.txt"))[0])

    def expect_health(self) -> None:
        verdict = self.server.run(f"cp {STATE}/ledger.db* /tmp && sqlite3 /tmp/ledger.db 'PRAGMA integrity_check'").output
        self.expect("the ledger is sound", verdict == "ok", verdict)
        litter = self.server.sh(f"find . {STATE} -path './old.*' -prune -o -name '.nfs*' -print")
        self.expect("no .nfs files are left", not litter, litter)


TRAIN = """import os, socket, sys, time
name = sys.argv[1] if sys.argv[1:] else "plain"
print("training on", socket.gethostname(), "GPU", os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
with open("/dev/ttyS1", "w") as witness:
    print("ran", TAG + name, file=witness)
while name.startswith("long") and not os.path.exists("/tmp/" + TAG):
    time.sleep(0.5)
"""


def first_commands(s: Site) -> None:
    """The README's first commands, and those that come next. Only runners are started on a."""
    def on_b(command: str, wanted: str = "") -> None:
        result = s.b.run(f"timeout 120 gpuqueue {command}")
        good = result.status == 0 and re.search(wanted, result.output)
        s.expect(f"gpuqueue {command} on b", good, "" if good else f"exit {result.status}\n{result.output}")

    s.a.root("ln -sf /usr/bin/python3 /usr/local/bin/python")
    s.b.sh("cat > train.py", input=f"TAG = {s.tag!r}\n{TRAIN}")
    s.b.sh('echo "python train.py" >> ~/task_queue.txt')
    s.expect("a line appended on b runs", s.await_run(s.tag + "plain") is not None)
    on_b("wait")
    on_b("status", r"1 +done")
    on_b("logs 1", "training on a GPU 0")

    for name in ("long1", "long2", "third"):
        s.b.sh(f'echo "python train.py {name}" >> ~/task_queue.txt')
    s.await_run(s.tag + "long2")
    on_b("status", r"4 +waiting.*needs 1 GPU")
    on_b("add -- python train.py urgent", r"^5$")
    on_b("bump 5")
    on_b("pause")
    on_b("cancel 2")
    on_b("resume")
    s.await_run(s.tag + "third")
    s.a.sh(f"touch /tmp/{s.tag}")
    on_b("retry 2")
    on_b("wait")
    order = [name.removeprefix(s.tag) for name in s.ran()]
    s.expect("each line ran as often as asked, the bumped one first",
             sorted(order[:3]) == ["long1", "long2", "plain"] and order[3:] == ["urgent", "third", "long1"], order)
    s.expect("the file is drained", s.server.until("! grep python task_queue.txt", 60), s.server.sh("cat task_queue.txt"))

    s.b.sh("cat > tasks.yaml", input="- run: python train.py seed{seed}\n  matrix: {seed: [1, 2, 3]}\n")
    s.stop(s.a)
    s.a.until("ls && test -e tasks.yaml")  # ls refreshes a's cache
    s.runners[s.a] = s.a.spawn("gpuqueue --file tasks.yaml --max-per-user 2 --simulate 4", "/tmp/log")
    s.await_run(s.tag + "seed1")
    on_b("wait --file tasks.yaml")
    seeds = sorted(name.removeprefix(s.tag) for name in s.ran() if "seed" in name)
    s.expect("each task of the YAML file ran once", seeds == ["seed1", "seed2", "seed3"], seeds)
    s.expect_health()


def race(s: Site, guest: Guest, lines: int, pause: float, every: int, writers: int) -> None:
    prefixes = [f"{s.tag}{w}-" for w in range(writers)]
    refused = guest.sh("".join(f"/opt/burst {p} {lines} {pause} {every} & " for p in prefixes) + "wait", timeout=900)
    lost, twice = s.census([f"{p}{i}" for p in prefixes for i in range(lines)])
    s.expect(f"{writers * lines} appends from {guest.name}, {pause} s apart", not (lost or twice or refused or s.odd),
             f"{len(lost)} lost, {len(twice)} twice, {len(s.ran())} ran, {s.rewrites()} rewrites {lost[:5] or ''} {s.odd[:3] or ''} {refused[:300]}")
    s.expect_health()


def race_here(s: Site) -> None:
    race(s, s.a, 1000, 0.03, 50, writers=2)


def race_there(s: Site) -> None:
    race(s, s.b, 1500, 0.02, 40, writers=1)


def commands(s: Site) -> None:
    """What a user who is logged in to b can do."""
    long, quick = s.tag + "long", s.tag + "quick"
    s.a.append(gated(long), task(s.tag + "held") + HELD, "exit 3 #gq task name=bad")
    s.await_run(long)
    s.a.until("gpuqueue status bad | grep failed")
    cases: list[tuple[str, Callable[[Result], bool]]] = [
        ("status", lambda r: r.status == 0 and "running" in r.output),
        (f"logs {long}", lambda r: "first words" in r.output),
        (f"add -- '{task(quick)}'", lambda r: r.output == "4"),
        ("cancel 2", lambda r: r.status == 0),
        ("retry bad", lambda r: r.status == 0),
        ("pause", lambda r: r.status == 0),
        ("resume", lambda r: r.status == 0),
        ("--simulate 2", lambda r: r.status == 2 and "on a" in r.output),
    ]
    for command, good in cases:
        result = s.b.run(f"timeout 60 gpuqueue {command}")
        s.expect(f"gpuqueue {command} on b", good(result), f"exit {result.status}\n{result.output}")
    s.await_run(quick)
    ids = [s.b.run(f"gpuqueue add -- '{task(s.tag + 'same')}'").output for _ in range(5)]
    s.expect("add on b prints each task's own id", ids == [str(i) for i in range(5, 10)], ids)
    s.b.spawn(f"(gpuqueue wait {long}; echo exit $?) > /tmp/wait 2>&1 & gpuqueue logs -f {long} > /tmp/follow 2>&1 & true")
    s.b.until("grep first /tmp/follow")
    s.a.run(f"touch /tmp/{long}; gpuqueue cancel 2")
    s.expect("wait on b returns", s.b.until("grep 'exit 0' /tmp/wait", 60), s.b.sh("cat /tmp/wait"))
    s.expect("logs -f on b prints to the end", s.b.until("grep 'last words' /tmp/follow", 15), repr(s.b.sh("cat /tmp/follow")))
    early = []
    for i in range(5):
        s.a.run("gpuqueue prune --state failed; gpuqueue wait")
        waited = s.b.run(f"echo 'sleep 2; touch done{s.tag}{i}' >> task_queue.txt; gpuqueue wait")
        early.append(waited.status == 0 and s.server.run(f"test -e done{s.tag}{i}").status != 0)
    s.expect("wait on b waits for a line that was just appended", not any(early), f"returned early {sum(early)} of 5 times")


def edit(s: Site, editor: str, meanwhile: Callable[[], None], add: str, delete: str) -> None:
    """On b: load the file, let `meanwhile` happen, add a line at the top, delete another, and save."""
    def shown(text: str) -> bool:
        return s.b.until(f"tmux capture-pane -p | grep -E '{text}'", 60)

    s.b.sh(f"tmux new -d -x 200 -y 100 '{editor} task_queue.txt'")
    shown(delete)
    meanwhile()
    if editor == "vim":
        s.b.sh(f"tmux send ':g/{delete} /d' Enter ':1' Enter 'o{add}' Escape; tmux send ':wq' Enter")
    else:
        s.b.sh(f"tmux send C-w '{delete} ' Enter C-k 'M-\\' Down '{add}' Enter C-s")
    s.b.until("! tmux has || tmux capture-pane -p | grep -E 'y/n|Yes|Wrote'", 60)
    if s.b.run("tmux capture-pane -p | grep -E 'y/n|Yes'").status == 0:
        s.b.run("tmux send y")
    if editor == "nano":
        shown("Wrote")
        s.b.sh("tmux send C-x")
    if not s.b.until("tmux send Enter; ! tmux has", 10):  # as after "E949: File changed while writing"
        print("     the editor refused the first save")
        s.b.sh("tmux send Escape ':wq!' Enter")
        s.b.until("tmux send y Enter; ! tmux has", 20)


def editors(s: Site) -> None:
    """Each save is stale: a line that the editor holds has started since, and another was appended."""
    wanted = []
    deleted = []
    delays = []
    for editor in ("vim", "nano"):
        stale = f"{s.tag}{editor}stale"
        doomed = f"{s.tag}{editor}doomed"
        appended = f"{s.tag}{editor}appended"
        typed = f"{s.tag}{editor}typed"
        gate = f"{s.tag}{editor}gate"
        s.a.append(f"{task(stale)} #gq after={gate}", task(doomed) + HELD)
        s.b.until(f"ls && grep {doomed} task_queue.txt && grep revision task_queue.txt", 90)  # ls refreshes b's cache

        def meanwhile() -> None:
            s.a.append(f"{task(gate)} #gq name={gate}", task(appended) + HELD)
            s.await_run(stale)
            s.a.until(f"! grep {stale} task_queue.txt")

        edit(s, editor, meanwhile, task(typed), doomed)
        delays.append((editor, s.await_run(typed, 90)))
        s.a.until(f"! grep {typed} task_queue.txt")
        wanted += [stale, appended, typed, gate]
        deleted.append(doomed)
    lost, twice = s.census(wanted)
    kept = [name for name in deleted if s.named(name).get("state") != "removed"]
    s.expect("stale saves on b apply", not (lost or twice or kept), f"lost {lost}, twice {twice}, not removed {kept}, seconds to run {delays}")
    s.expect_health()


def busy_vim(s: Site) -> None:
    """Debian's vim on b, with its defaults. A task starts while it is open, and another just after the save."""
    doomed, typed = s.tag + "doomed", s.tag + "typed"

    def start_one(name: str) -> None:
        s.a.append(task(name))
        s.await_run(name)
        s.a.until(f"! grep {name} task_queue.txt")

    s.a.append(task(doomed) + HELD)
    s.b.until(f"ls && grep {doomed} task_queue.txt && grep revision task_queue.txt", 90)
    edit(s, "vim", lambda: start_one(s.tag + "before"), task(typed), doomed)
    saved = s.server.run(f"grep -c {typed} task_queue.txt").output
    start_one(s.tag + "after")
    s.expect("a line typed in vim on b runs", s.await_run(typed, 65) is not None,
             f"on the server after the save: {saved}; files that hold it now: {s.server.run(f'grep -rl {typed} task_queue.txt {STATE}').output!r}")


def fast_saves(s: Site) -> None:
    """vim on b saves as fast as it can, while lines start and the file is rewritten."""
    s.a.append(task(s.tag + "first"))
    s.await_run(s.tag + "first")
    s.b.until("grep revision task_queue.txt", 90)
    wanted = []
    refused = 0
    for i in range(20):
        name = f"{s.tag}{i}"
        copy = ("auto", "no")[i // 10]
        saved = s.b.run(f"""vim -N -u NONE -i NONE -n -es -V1 -c 'set backupcopy={copy}' -c 'call append(1, "{task(name)}")' -c 'w!' -c q task_queue.txt""")
        if "written" in saved.output and "E" not in re.sub(r"Ex mode|Entering", "", saved.output):
            wanted.append(name)
        else:
            refused += 1
            print("    ", saved.output.strip()[-200:])
    time.sleep(5)
    lost, twice = s.census(wanted)
    s.expect("20 quick saves on b", not (lost or twice), f"lost {lost}, twice {twice}, vim gave up {refused}, others {s.odd}")
    s.expect_health()


def late_save(s: Site) -> None:
    """After a quiet minute, b saves by renaming, as sed -i and most editors do. It deletes one line and adds another."""
    first = s.tag + "first"
    doomed = s.tag + "doomed"
    typed = s.tag + "typed"
    s.a.append(gated(first), f"{task(doomed)} #gq after={first}")
    s.await_run(first)
    time.sleep(70)
    s.b.sh(f"sed -i 's|.*{doomed}.*|{task(typed)}|' task_queue.txt")
    began = time.time()
    time.sleep(5)
    s.a.root(f"touch /tmp/{first}")
    applied = s.await_run(typed, 70) is not None
    s.expect("a save on b applies within 10 s", time.time() - began < 10, f"{time.time() - began:.0f} s" if applied else "it never did")
    s.expect("a line that b deleted 5 s before its turn does not run", doomed not in s.ran(), s.ran())
    s.expect("each line ran once", s.census([first, typed]) == ([], []), s.ran())


def handover(s: Site) -> None:
    """The runner moves from a to b and back while a task goes on running on a."""
    long = s.tag + "long"
    victim = s.tag + "victim"
    there = s.tag + "there"
    s.a.append(gated(long, status=7), gated(victim) + " gpus=0")  # pretend GPUs are shared with b
    s.await_run(long)
    s.await_run(victim)
    s.stop(s.a)
    s.expect("b takes over", s.start(s.b), s.b.sh("cat /tmp/log"))
    s.a.append(task(there))
    s.await_run(there)
    said = [guest.run(f"gpuqueue cancel {victim}").output for guest in (s.a, s.b)]
    s.expect("a task on a can be cancelled from a or from b", s.b.until(f"gpuqueue status {victim} | grep -w cancelled", 20), said)
    s.a.sh(f"touch /tmp/{victim}")
    s.a.sh(f"touch /tmp/{long}")
    began = time.time()
    s.b.until(f"gpuqueue status {long} | grep failed", 100)
    result = s.named(long, s.b)
    s.expect("b collects a's result", result["exit_code"] == 7, f"{result['state']} {result['reason']} after {time.time() - began:.0f} s")
    s.stop(s.b)
    s.start(s.a)
    s.expect("each line ran once", s.census([long, victim, there]) == ([], []), s.ran())
    s.expect_health()


def outage(s: Site, begin: Callable[[], object], end: Callable[[], object], what: str) -> None:
    """One task ends during an outage and one after it."""
    during = s.tag + "during"
    after = s.tag + "after"
    later = s.tag + "later"
    s.a.append(gated(during, status=7), gated(after), task(later))
    s.await_run(during)
    s.await_run(after)
    time.sleep(3)
    begin()
    s.a.root(f"touch /tmp/{during}")
    end()
    seconds = s.await_run(later, 300)
    s.a.root(f"touch /tmp/{after}")
    s.a.run("timeout 60 gpuqueue wait")
    found = [(t["state"], t["exit_code"], t["reason"]) for t in s.a.tasks()]
    s.expect(f"{what}: the queue goes on", seconds is not None and s.up(s.a), f"after {seconds} s")
    s.expect(f"{what}: results are true", [f[1] for f in found[:3]] == [7, 0, 0], found)
    second = s.b.run(f"timeout 20 {RUNNER} --exit-when-empty")
    s.expect(f"{what}: a second runner is refused", "already has a runner" in second.output, second.output)
    s.expect(f"{what}: each line ran once", tally([during, after, later], s.ran()) == ([], []), s.ran())
    s.expect_health()


def server_restart(s: Site) -> None:
    outage(s, s.server.cut_power, lambda: s.server.boot().root("/opt/nfs serve"), "the server loses power")


def partition(s: Site) -> None:
    """a is cut off for longer than its lease, and meanwhile the user looks from b."""
    def end() -> None:
        time.sleep(110)
        print(s.b.run("timeout 60 gpuqueue status").output)
        s.server.root("ip link set eth0 up")

    outage(s, lambda: s.server.root("ip link set eth0 down"), end, "a is cut off for two minutes")
    s.start(s.b)
    names = [f"{s.tag}both{i}" for i in range(8)]
    for name in names:
        s.a.append(task(name))
        time.sleep(2)
    s.await_run(names[-1], 60)
    time.sleep(10)
    lost, twice = tally(names, s.ran())
    s.expect("with a runner started on b as well, each line runs once", not (lost or twice),
             f"{len(lost)} of 8 did not run, {len(twice)} ran twice; runners up: {s.up(s.a)}, {s.up(s.b)}")
    s.expect_health()


def client_power(s: Site) -> None:
    """The runner's host loses power, and its locks stay behind on the server."""
    first = s.tag + "first"
    second = s.tag + "second"
    later = s.tag + "later"
    s.a.append(gated(first), gated(second), task(later))
    s.await_run(first)
    s.await_run(second)
    s.a.cut_power()
    s.lab.mount(s.a.boot(), s.lab.version)
    s.expect("a runner starts after the reboot", s.start(s.a), s.a.sh("head -1 /tmp/log"))
    s.await_run(later, 60)
    found = [t["state"] for t in s.a.tasks()][:2]
    s.expect("its tasks are lost, and run no second time", found == ["lost"] * 2 and tally([first, second, later], s.ran()) == ([], []), found)
    s.expect_health()


def handoff(s: Site) -> None:
    """What one task's start costs, on NFS and on the same host's own disk. Claims are local, as with real GPUs."""
    def calls() -> collections.Counter[str]:
        counts = s.a.sh("sed -n '/on .home with fstype nfs/,/^device/p' /proc/self/mountstats")
        return collections.Counter({op: int(n) for op, n in re.findall(r"^\s*([A-Z_]+): (\d+)", counts, re.M)})

    s.stop(s.a)
    for place in ("/home/researcher", "/var/tmp"):
        folder = s.a.sh(f"cd $(mktemp -dp {place}); (umask 77; mkdir -p .q.txt.gpuqueue/simulated-claims); pwd")
        claims = f"{folder}/.q.txt.gpuqueue/simulated-claims"
        s.a.sh(f"chmod 711 {folder} {folder}/.q.txt.gpuqueue ~")  # root is squashed
        s.a.root(f"mount -t tmpfs -o uid=1000,mode=1777 claims {claims}")
        s.a.sh(f"chmod 700 {folder}/.q.txt.gpuqueue ~")
        before = calls()
        s.a.sh(f"cd {folder}; cat > q.txt; : > /tmp/times; gpuqueue --file q.txt --simulate 1 --exit-when-empty",
               input="echo $EPOCHREALTIME >> /tmp/times\n" * 20)
        used = calls() - before
        times = [float(t) for t in s.a.sh("cat /tmp/times").split()]
        print(f"     {place}: {statistics.median(b - a for a, b in zip(times, times[1:])) * 1000:.0f} ms from start to start,",
              f"{used.total() / 20:.0f} NFS calls a task", {op: n // 20 for op, n in used.most_common(8) if n >= 20})


SCENARIOS = {f.__name__: f for f in (
    first_commands, race_here, race_there, commands, editors, busy_vim, fast_saves, late_save,
    handover, handoff, client_power, server_restart, partition)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", nargs="?", choices=["4.2", "3"], default="4.2")
    parser.add_argument("scenario", nargs="*", help=", ".join(SCENARIOS))
    args = parser.parse_args()
    if unknown := set(args.scenario) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(unknown)}; --help lists them")

    score = Score()
    with Lab() as lab:
        lab.nfs(version=args.version)
        for name in args.scenario or SCENARIOS:
            print(f"== {name} {time.strftime('%T')}", flush=True)
            with Site(lab, score) as site:
                SCENARIOS[name](site)
    score.finish()


if __name__ == "__main__":
    main()
