"""Virtual machines for trying gpuqueue on a real kernel, real NFS and through power cuts.

    with Lab() as lab:
        server, a, b = lab.nfs(clients=2, version="4.2")
        a.sh("echo true >> ~/task_queue.txt")
        server.cut_power()

$GPUQUEUE_BIN is the binary, $VM_IMAGE the directory that build-image.sh filled, and
$VM_ACCEL "tcg" (the default) or "kvm". Guests reach each other and nothing else.
"""

from __future__ import annotations

import collections
import hashlib
import itertools
import json
import os
import queue
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[2] / "examples"
USER = "researcher"
HOME = "/home/researcher"
STATE = "~/.task_queue.txt.gpuqueue"
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
# Fixed addresses let the emulator keep what it has translated, which makes a process start four times sooner.
QUICKER = "norandmaps nokaslr mitigations=off no_timer_check tsc=reliable cryptomgr.notests systemd.default_timeout_start_sec=600"
# In place of systemd, which is slow to boot under emulation.
BARE_INIT = "init=/bin/sh -- -c \"mount /dev/vdb /opt && exec /opt/init\""

Task = dict[str, Any]  # as `gpuqueue status --json` gives it
Replies = dict[int, queue.Queue[dict[str, Any]]]  # the agent's, by the number of the request


class Result(NamedTuple):
    status: int
    output: str


class Guest:
    """One machine. Its disks outlast a power cut; `home` is the file system of its own /home."""

    def __init__(self, lab: Lab, name: str, links: Sequence[tuple[int, int]] = (), home: str = "", systemd: bool = False, memory: int = 512) -> None:
        self.lab = lab
        self.name = name
        self.links = links  # each is a cable's number, and this guest's end of it: 1 or 2
        self.home = home
        self.systemd = systemd
        self.memory = memory
        self.process: subprocess.Popen[bytes] | None = None
        self.boots = 0
        self.dir = lab.dir / name
        self.dir.mkdir()
        create = ["qemu-img", "create", "-q", "-f", "qcow2"]
        subprocess.run([*create, "-F", "raw", "-b", lab.image / "root.img", self.dir / "root"], check=True)
        subprocess.run([*create, self.dir / "home", "2G"], check=True)
        lab.guests.append(self)

    def power_on(self) -> Guest:
        identity = f"hostname={self.name} systemd.hostname={self.name} systemd.machine_id={hashlib.md5(self.name.encode()).hexdigest()}"
        command_line = f"root=/dev/vda rw console=ttyS0 quiet net.ifnames=0 {QUICKER} {identity} "
        argv: list[object] = [
            "qemu-system-x86_64", "-accel", os.environ.get("VM_ACCEL", "tcg"), "-m", self.memory, "-smp", 1,
            "-nodefaults", "-display", "none", "-no-reboot", "-serial", f"file:{self.dir}/console",
            "-chardev", f"file,id=witness,append=on,path={self.dir}/witness", "-serial", "chardev:witness",
            "-kernel", self.lab.image / "vmlinuz", "-initrd", self.lab.image / "initrd.img",
            "-append", command_line + ("" if self.systemd else BARE_INIT),
            "-drive", f"file={self.dir}/root,if=virtio,cache=writeback",
            "-drive", f"file={self.lab.dir}/tools.img,if=virtio,format=raw,readonly=on",
            "-drive", f"file={self.dir}/home,if=virtio,cache=writeback",
            "-device", "virtio-rng-pci", "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent,name=agent",
        ]
        for link, side in self.links:
            ends = [self.lab.dir / f"link{link}-{s}" for s in (side, 3 - side)]
            argv += ["-netdev", f"dgram,id=n{link},local.type=unix,local.path={ends[0]},remote.type=unix,remote.path={ends[1]}",
                     "-device", f"virtio-net-pci,netdev=n{link},romfile=,mac=52:54:00:00:{link:02x}:{side:02x}"]
        self.channel, theirs = socket.socketpair()
        argv += ["-chardev", f"socket,id=agent,fd={theirs.fileno()}"]
        with theirs:
            self.process = subprocess.Popen([str(a) for a in argv], stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], start_new_session=True)
        self.replies: Replies = collections.defaultdict(queue.Queue)
        self.ids = itertools.count(1)
        self.sending = threading.Lock()
        threading.Thread(target=self._listen, args=(self.channel, self.replies), daemon=True).start()
        return self

    @staticmethod
    def _listen(channel: socket.socket, replies: Replies) -> None:
        try:
            for line in channel.makefile("rb"):
                reply = json.loads(line)
                replies[reply["id"]].put(reply)
        except (OSError, ValueError):
            pass  # the power was cut

    def await_boot(self) -> Guest:
        self._reply(0, 400, "its boot")
        self.boots += 1
        if self.systemd and self.boots == 1:
            self.root("echo '/dev/vdb /opt ext4 ro,x-systemd.device-timeout=0 0 0' >> /etc/fstab; mount /opt")
        script = ["ln -sf /opt/gpuqueue /usr/local/bin/; chmod 666 /dev/ttyS1"]
        for i, (link, side) in enumerate(self.links):
            script.append(f"ip addr add 10.0.{link}.{side}/24 dev eth{i}; ip link set eth{i} up")
        if self.home and self.boots == 1:
            script.append(f"mkfs.{self.home} -q /dev/vdc; echo '/dev/vdc /home {self.home} x-systemd.device-timeout=0 0 0' >> /etc/fstab")
        if self.home:
            script.append(f"mountpoint -q /home || mount /home; [ -d {HOME} ] || install -d -o {USER} -g {USER} -m 700 {HOME}")
        self.root("\n".join(script + ["sync"] * (self.boots == 1)))
        return self

    def boot(self) -> Guest:
        return self.power_on().await_boot()

    def cut_power(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.channel.close()
            self.process = None

    def _reply(self, number: int, timeout: float, what: str) -> dict[str, Any]:
        deadline = time.time() + timeout
        while time.time() < deadline and self.process and self.process.poll() is None:
            try:
                return self.replies[number].get(timeout=0.5)
            except queue.Empty:
                pass
        raise TimeoutError(f"{self.name} did not finish {what}\n{(self.dir / 'console').read_text(errors='replace')[-1500:]}")

    def run(self, script: str, user: str = USER, input: str = "", timeout: float = 300) -> Result:
        """Run a bash script, and return its exit status and output."""
        home = HOME if user == USER else "/root"
        argv = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", "env", "-i", f"HOME={home}", f"USER={user}",
                f"PATH={PATH}", "LANG=C.UTF-8", "TERM=xterm", "SHELL=/bin/bash", "bash", "-c", "cd\n" + script]
        number = next(self.ids)
        with self.sending:
            self.channel.sendall(json.dumps({"id": number, "argv": argv, "input": input}).encode() + b"\n")
        reply = self._reply(number, timeout, script)
        return Result(reply["status"], reply["output"].rstrip("\n"))

    def sh(self, script: str, **options: Any) -> str:
        """Return the output of a script that must succeed."""
        status, output = self.run("set -e\n" + script, **options)
        assert status == 0, f"{self.name}: exit {status} from {script}\n{output}"
        return output

    def root(self, script: str, **options: Any) -> str:
        return self.sh(script, user="root", **options)

    def spawn(self, command: str, log: str = "/dev/null") -> int:
        """Start a command in the background, and return its process id."""
        return int(self.sh(f"{command} >> {log} 2>&1 < /dev/null & echo $!"))

    def until(self, script: str, timeout: int = 120) -> bool:
        """Report whether a script comes to succeed in time."""
        loop = f"until {{ {script}\n}} > /dev/null 2>&1; do ((SECONDS < {timeout})) || exit 1; sleep 0.3; done"
        return self.run(loop, timeout=timeout + 200).status == 0

    def append(self, *lines: str, file: str = "task_queue.txt") -> None:
        self.sh(f"cat >> {shlex.quote(file)}", input="".join(line + "\n" for line in lines))

    def witnessed(self, word: str) -> list[str]:
        """What followed `word` in whole lines that the guest wrote to /dev/ttyS1, which no power cut undoes."""
        return re.findall(rf"{word} (\S+)\r\n", (self.dir / "witness").read_bytes().decode(errors="replace"))

    def tasks(self, flags: str = "--file task_queue.txt") -> list[Task]:
        status: dict[str, list[Task]] = json.loads(self.sh(f"gpuqueue status --all --json {flags}"))
        return status["tasks"]


class Lab:
    """Some guests. Leaving the `with` cuts their power and removes their disks."""

    def __init__(self) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that no guest outlives a check
        self.image = Path(os.environ["VM_IMAGE"]).resolve()
        self.guests: list[Guest] = []
        self.dir = Path(tempfile.mkdtemp(prefix="lab"))
        opt = shutil.copytree(HERE / "guest", self.dir / "opt")
        shutil.copy(os.environ["GPUQUEUE_BIN"], opt / "gpuqueue")
        mke2fs = shutil.which("mke2fs") or "/usr/sbin/mke2fs"  # which a user's PATH leaves out
        subprocess.run([mke2fs, "-q", "-t", "ext4", "-O", "^has_journal", "-d", opt, self.dir / "tools.img", "512M"],
                       check=True, stdout=subprocess.DEVNULL)

    def machine(self, home: str = "ext4", **options: Any) -> Guest:
        """Boot one machine with a /home of its own."""
        return Guest(self, "gpu", home=home, **options).boot()

    def nfs(self, clients: int = 2, version: str = "4.2", systemd: str = "") -> list[Guest]:
        """Boot a server and clients a, b, ... whose /home it exports, with root_squash. `systemd` names clients that boot it."""
        self.version = version
        self.server = Guest(self, "server", [(i, 1) for i in range(clients)], home="ext4", memory=384)
        self.clients = [Guest(self, name, [(i, 2)], systemd=name in systemd) for i, name in enumerate("abcdefgh"[:clients])]
        for guest in self.guests:
            guest.power_on()
        for guest in self.guests:
            guest.await_boot()
        self.server.root("/opt/nfs serve")
        for client in self.clients:
            self.mount(client, version)
        return [self.server, *self.clients]

    @staticmethod
    def mount(client: Guest, version: str) -> None:
        client.root(f"/opt/nfs mount 10.0.{client.links[0][0]}.1 vers={version}")

    def __enter__(self) -> Lab:
        return self

    def __exit__(self, *_: object) -> None:
        for guest in self.guests:
            guest.cut_power()
        shutil.rmtree(self.dir)


def tally(wanted: list[str], ran: list[str]) -> tuple[list[str], list[str]]:
    """Return the names that are missing from `ran`, and those that it has more than once."""
    counts = collections.Counter(ran)
    return [n for n in wanted if not counts[n]], [n for n, count in counts.items() if count > 1]


class Score:
    """Prints each expectation, and in the end how many held."""

    def __init__(self) -> None:
        self.results: list[bool] = []

    def expect(self, what: str, held: object, seen: object = "") -> None:
        self.results.append(bool(held))
        print("ok  " if held else "FAIL", what + (f": {seen}" if seen != "" else ""), flush=True)

    def finish(self) -> NoReturn:
        print(f"{sum(self.results)} of {len(self.results)} held")
        sys.exit(not all(self.results))
