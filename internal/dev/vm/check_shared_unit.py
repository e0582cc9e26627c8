#!/usr/bin/env python3
"""The example unit in a home that hosts a and b share, used as docs/install.md says."""

from check_systemd import USER_BUS, gated, login, prepare_home, prepare_host
from lab import Guest, Lab, Score

ENABLE = "systemctl --user enable --now gpuqueue"


def unit_is(g: Guest, *properties: str) -> list[str]:
    return [g.run(USER_BUS + f"systemctl --user show -P {name} gpuqueue").output for name in properties]


def has_run(g: Guest, name: str, file: str = "task_queue.txt") -> bool:
    g.append(f"echo ran {name} > /dev/ttyS1 #gq name={name}", file=file)
    g.until(f"gpuqueue status --file {file} {name} | grep -w done")
    return g.witnessed("ran").count(name) == 1


def login_elsewhere(a: Guest, b: Guest, score: Score) -> None:
    """The runner has ended, as for an upgrade, when the user logs in to b."""
    a.root("loginctl enable-linger researcher")
    login(a, ENABLE)
    score.expect("the unit runs where it was enabled", has_run(a, "first"))
    a.sh(USER_BUS + "systemctl --user stop gpuqueue")
    a.append(gated("train"))

    b.spawn("ssh localhost 'until [ -e /tmp/logout ]; do sleep 1; done'")
    assert b.until(USER_BUS + "systemctl --user is-active default.target", 200)
    found = unit_is(b, "UnitFileState", "ActiveState", "ConditionResult")
    score.expect("a login on b starts no runner there", found == ["enabled", "inactive", "no"], found)


def move(a: Guest, b: Guest, score: Score) -> None:
    login(a, "systemctl --user disable --now gpuqueue")
    b.root("loginctl enable-linger researcher")
    said = login(b, ENABLE).output
    b.until("gpuqueue status train | grep -w running")
    b.sh("touch /tmp/train /tmp/logout")
    b.run("timeout 60 gpuqueue wait train")
    score.expect("the runner can be moved to b", b.witnessed("ran") == ["train"], said)
    links = b.lab.server.sh("cd .config/systemd/user; ls -d gpuqueue-on-* default.target.wants/*").split()
    score.expect("it is then enabled for b alone", links == ["default.target.wants/gpuqueue.service", "gpuqueue-on-b.service"], links)


def one_on_each(a: Guest, b: Guest, score: Score) -> None:
    login(a, ENABLE)
    a.until(USER_BUS + "systemctl --user is-failed gpuqueue")
    found = unit_is(a, "SubState", "ExecMainStatus", "NRestarts")
    score.expect("a second runner for the queue is refused, and stays down", found == ["failed", "2", "0"], found)

    a.sh("echo 'file: ~/queue-{host}.txt' >> .config/gpuqueue/config.yaml")
    for g in (a, b):
        login(g, "systemctl --user restart gpuqueue")
        score.expect(f"with {{host}}, {g.name} runs a queue of its own", has_run(g, f"own{g.name}", f"queue-{g.name}.txt"))


def main() -> None:
    score = Score()
    with Lab() as lab:
        _, a, b = lab.nfs(systemd="ab")
        prepare_home(a)
        for g in (a, b):
            prepare_host(g, kill_at_logout="no")
        for scenario in (login_elsewhere, move, one_on_each):
            scenario(a, b, score)
    score.finish()


if __name__ == "__main__":
    main()
