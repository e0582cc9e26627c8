#!/usr/bin/env python3
"""The example unit, logind and reboots.

Logins are real ones, by ssh from the guest to itself.
"""

import argparse

from lab import EXAMPLES, Guest, Lab, Result, Score, Task

USER_BUS = "export XDG_RUNTIME_DIR=/run/user/1000; "


def gated(name: str, options: str = "") -> str:
    return f"echo ran {name} > /dev/ttyS1; until [ -e /tmp/{name} ]; do sleep 2; done; exit 7 #gq name={name} {options}"


def prepare_home(g: Guest) -> None:
    unit = (EXAMPLES / "gpuqueue.service").read_text()
    g.sh("mkdir -p .config/systemd/user .config/gpuqueue .ssh; cat > .config/systemd/user/gpuqueue.service", input=unit)
    g.sh("""cp /etc/skel/.profile /etc/skel/.bashrc .
            printf 'simulate: 2\\npause-after: 0\\ngrace: 5s\\n' > .config/gpuqueue/config.yaml
            ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519; cp .ssh/id_ed25519.pub .ssh/authorized_keys
            printf 'StrictHostKeyChecking accept-new\\nLogLevel error\\nKexAlgorithms curve25519-sha256\\n' > .ssh/config; chmod 600 .ssh/*""")


def prepare_host(g: Guest, kill_at_logout: str) -> None:
    g.root(f"""mkdir /etc/systemd/logind.conf.d; printf '[Login]\\nKillUserProcesses={kill_at_logout}\\n' > /etc/systemd/logind.conf.d/kill.conf
              systemctl restart systemd-logind; systemctl enable --now ssh 2> /dev/null""")


def login(g: Guest, script: str) -> Result:
    return g.run("ssh localhost bash -l", input=script)


def named(g: Guest, name: str) -> Task:
    return next(t for t in g.tasks() if t["name"] == name)


def start(g: Guest, name: str, options: str = "") -> None:
    g.append(gated(name, options))
    assert g.until(f"gpuqueue status {name} | grep running", 200), g.run("gpuqueue status").output


def finish(g: Guest, name: str) -> tuple[bool, str]:
    g.sh(f"touch /tmp/{name}")
    g.run(f"timeout 60 gpuqueue wait {name}")
    t = named(g, name)
    return t["exit_code"] == 7 and g.witnessed("ran").count(name) == 1, f"{t['state']}, {t['reason']}"


def enable(g: Guest) -> None:
    g.root("loginctl enable-linger researcher")  # the image has no polkit, which would let researcher do it
    login(g, "systemctl --user enable --now gpuqueue")


def logout_in_tmux(g: Guest, score: Score) -> None:
    found = login(g, "gpuqueue doctor | grep logout").output
    score.expect("doctor warns of KillUserProcesses", "kills your processes" in found, found)
    g.append(gated("tmux1"), gated("tmux2"), *(gated(f"queued{i}") for i in range(4)))
    login(g, "tmux new -d 'gpuqueue 2>> /tmp/log'; until gpuqueue status tmux2 | grep running; do sleep 2; done; sleep 5")
    g.until("! loginctl list-sessions | grep researcher", 150)
    tasks = [(t["name"], t["state"], t["reason"][:50]) for t in g.tasks()]
    score.expect("logout takes no waiting task with it", all(state == "waiting" for _, state, _ in tasks[2:]), tasks)
    g.run("gpuqueue cancel --all")


def unit(g: Guest, score: Score) -> None:
    enable(g)
    start(g, "logout")
    found = login(g, "gpuqueue doctor | grep logout").output
    score.expect("doctor is content once its advice is followed", "kills your processes" not in found, found)
    g.until("! loginctl list-sessions | grep researcher")
    score.expect("a task outlives logout", *finish(g, "logout"))
    start(g, "restart")
    g.sh(USER_BUS + "systemctl --user restart gpuqueue")
    g.until(USER_BUS + "journalctl --user -u gpuqueue | grep adopted", 60)
    score.expect("a task outlives a restart of the unit", *finish(g, "restart"))
    start(g, "stop")
    g.sh(USER_BUS + "systemctl --user stop gpuqueue")
    score.expect("a task outlives a stop of the unit", *finish(g, "stop"))
    g.sh(USER_BUS + "systemctl --user start gpuqueue")
    start(g, "kill")
    g.sh(USER_BUS + "kill -9 $(systemctl --user show -P MainPID gpuqueue)")
    g.append("true #gq name=next")
    score.expect("the unit restarts a killed runner", g.until("gpuqueue status next | grep done", 150))
    score.expect("a task outlives that", *finish(g, "kill"))


def go_install(g: Guest, score: Score) -> None:
    """The binary is where `go install` puts it, and the PATH is set at the end of Debian's ~/.bashrc."""
    enable(g)
    g.root("rm /usr/local/bin/gpuqueue")
    g.sh("mkdir -p go/bin; ln -sf /opt/gpuqueue go/bin/; echo 'PATH=$PATH:~/go/bin' >> .bashrc")
    g.run(USER_BUS + "systemctl --user restart gpuqueue; sleep 8")
    found = g.run(USER_BUS + "systemctl --user show -P SubState -P ExecMainStatus gpuqueue").output.split()
    score.expect("the unit finds ~/go/bin/gpuqueue", "running" in found, found)
    g.root("ln -s /opt/gpuqueue /usr/local/bin/")
    g.sh(USER_BUS + "systemctl --user restart gpuqueue")


def login_shells(g: Guest, score: Score) -> None:
    for shell in ("zsh", "tcsh"):
        g.root(f"usermod --shell /usr/bin/{shell} researcher")
        script = f"""echo 'x=(a b); echo ${{x[0]}} #gq name={shell}' >> {shell}.txt
                     gpuqueue add --file {shell}.txt --name add 'echo {{gpu}}'
                     gpuqueue --file {shell}.txt --simulate 1 --exit-when-empty
                     """
        g.run("ssh localhost", input=script)
        for name, wanted, what in ((shell, "a", "tasks are still bash"), ("add", "0", "add works")):
            found = g.run(f"gpuqueue logs --file {shell}.txt {name}").output
            score.expect(f"{shell} as login shell: {what}", found == wanted, found)
    g.root("usermod --shell /bin/bash researcher")


def reboots(g: Guest, score: Score) -> None:
    enable(g)
    for how in ("cut", "clean"):
        start(g, how)
        start(g, how + "again", "retries=1")
        g.append(f"echo ran {how}next > /dev/ttyS1")
        g.sh("sync")
        if how == "clean":
            g.root("systemd-run --on-active=1 systemctl reboot")
            assert g.process
            g.process.wait(400)
        g.cut_power()
        g.boot()
        g.until("! gpuqueue status --state waiting | grep -w waiting", 200)
        plain = named(g, how)
        again = named(g, how + "again")
        score.expect(f"{how} reboot: the queue goes on with nobody logged in", g.witnessed("ran").count(how + "next") == 1)
        score.expect(f"{how} reboot: a task with retries runs again", again["state"] == "running" and again["attempts"] == 2)
        score.expect(f"{how} reboot: one without is lost", plain["state"] == "lost", f"{plain['state']}, {plain['reason']}")
        finish(g, how + "again")


# In this order: logout kills tmux only until the unit is enabled.
SCENARIOS = {f.__name__: f for f in (logout_in_tmux, unit, go_install, login_shells, reboots)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="*", help=", ".join(SCENARIOS))
    chosen = parser.parse_args().scenario or list(SCENARIOS)
    if unknown := set(chosen) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(unknown)}; --help lists them")

    score = Score()
    with Lab() as lab:
        guest = lab.machine(systemd=True)
        prepare_home(guest)
        prepare_host(guest, kill_at_logout="yes")
        for name, scenario in SCENARIOS.items():
            if name in chosen:
                scenario(guest, score)
    score.finish()


if __name__ == "__main__":
    main()
