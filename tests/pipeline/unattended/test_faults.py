"""Kills, full disks and a tracking server that is down, each met by real processes."""

import ctypes
import json
import os
import re
import resource
import signal
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from sqlalchemy import event

from verdigris.core import files
from verdigris.core.store import Store
from verdigris.pipeline import runner
from verdigris.pipeline.unattended import meter, supervisor

PHASES = list(runner.PHASES)
WRITES = [
    "answers.jsonl",
    "verdicts.jsonl",
    "pairs.jsonl",
    "blue.jsonl",
    "adapter",
    "green.jsonl",
    "traffic.jsonl",
]
QUICK = {"learning_rate": 0.003, "rank": 4, "alpha": 8, "epochs": 6, "checkpoint_seconds": 0}


def ran(result):
    return re.findall(r"^([a-z]+) .*\([\d,]+ s\)$", result.out, re.MULTILINE)


def trap(owner, name, when, then=lambda: os.kill(os.getpid(), signal.SIGKILL)):
    """Do something just before a call whose arguments fit."""

    def lay():
        real = getattr(owner, name)

        def trapped(*arguments, **named):
            if when(*arguments):
                then()
            return real(*arguments, **named)

        setattr(owner, name, trapped)

    return lay


def serving(forked):
    result = forked("status", "--json")
    assert result.status == 0, result.out
    return json.loads(result.out)


def test_a_kill_at_any_point_loses_no_phase_and_mlflow_catches_up(forked, configure, offline, look):
    configure(tracking=offline, train=QUICK, workspace="unbroken")
    assert forked("train").status == 0
    configure(tracking=offline, train=QUICK)
    saves = iter(range(99))
    traps = [
        (trap(files, "_flush", lambda path, name=name: path.name == name), n) for n, name in enumerate(WRITES)
    ]
    traps.insert(
        4, (trap(files, "_flush", lambda path: path.name == "adapter.resume" and next(saves) == 5), 4)
    )
    traps.insert(7, (trap(Store, "mark_done", lambda _, __, name, ___: name == "gate"), 5))
    # Inside the promotion's transaction, when the deployment's row is already written.
    traps.append((trap(Store, "audit", lambda _, __, action, *___: action == "promote"), 7))
    said = ""
    for lay, verified in traps:
        result = forked("cycle", before=lay)
        said += result.out
        assert result.status == -signal.SIGKILL, result.out
        assert look(lambda store: (set(store.phases(1)), store.serving())) == (set(PHASES[:verified]), None)
    result = forked("cycle")
    assert (result.status, ran(result)) == (0, []) and "MLflow was not updated" in result.out
    assert (
        re.findall(r"^([a-z]+) .*\([\d,]+ s\)$", said, re.MULTILINE) == PHASES
        and "Resuming at step 6" in said
    )
    green = json.loads(Path("unbroken/cycles/1/green.json").read_text())
    assert look(lambda store: store.serving().version.model_dump()) == green
    assert json.loads(Path("work/cycles/1/decision.json").read_text())["attempt"] == 1
    assert look(lambda store: [each.action for each in store.events()]) == ["failure", "promote"]
    assert not list(Path("work").rglob("*.partial"))
    spent = json.loads(forked("schedule", "status", "--json").out)["spent_today"]
    assert spent["cycles"] == 1 and spent["calls"] > 0

    # The server is back, a run is killed while it catches up, and the next has nothing else to do.
    from mlflow import MlflowClient

    configure(train=QUICK, schedule={"budget": {"cycles": 1}})
    assert forked("cycle", before=trap(MlflowClient, "set_terminated", lambda *_: True)).status == -9
    assert "budget of cycles is spent" in forked("cycle").out
    client = MlflowClient(*[f"sqlite:///{Path('work/mlflow.db').resolve()}"] * 2)
    runs = client.search_runs([client.get_experiment_by_name("verdigris").experiment_id])
    assert {"cycle 1", *PHASES} <= {run.info.run_name for run in runs}
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert client.get_model_version_by_alias("verdigris", "blue").tags["version"] == serving(forked)["blue"]


def mount_small_disk(folder):
    """For this process and its children alone. False where the system does not allow it."""
    libc, user, group = ctypes.CDLL(None), os.getuid(), os.getgid()
    if not hasattr(libc, "unshare") or libc.unshare(0x10000000 | 0x20000):  # CLONE_NEWUSER, CLONE_NEWNS
        return False
    try:
        for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
            Path("/proc/self", name).write_text(text)
    except PermissionError:
        return False
    return libc.mount(b"tmpfs", bytes(folder), b"tmpfs", 0, b"size=12m") == 0


def test_a_full_disk_in_any_phase_is_a_clear_error_and_the_next_run_resumes(
    forked, in_child, configure, offline, tmp_path, look, receiver
):
    configure(tracking=offline, train=QUICK, workspace="disk/work")
    filler = tmp_path / "disk/filler"
    filler.parent.mkdir()

    def fill():
        with suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(2**16))

    def fill_within(phase):
        object.__setattr__(phase, "run", lambda cycle, run=phase.run: fill() or run(cycle))

    def scenario():
        if not mount_small_disk(filler.parent):
            raise SystemExit(77)
        for done, name in enumerate(PHASES):
            # By turns, the store meets it first, and a file does.
            in_store = trap(supervisor, "run_phase", lambda _, phase, name=name: phase.name == name, fill)
            lay = in_store if done % 2 else partial(fill_within, runner.PHASES[name])
            result = forked("cycle", before=lay)
            assert result.status == 1 and "the disk is full" in result.out, result.out
            assert "Traceback" not in result.out, result.out
            assert look(lambda store: set(store.phases(1)), "disk/work") == set(PHASES[:done])
            assert serving(forked)["adapter"] is None
            filler.unlink()
        assert ran(forked("cycle")) == ["rollout"]
        fill()  # By someone else, between runs.
        assert serving(forked)["adapter"]
        assert "the disk is full" in forked("cycle").out
        assert forked("clean").status == forked("rollback").status == 0
        assert serving(forked)["adapter"] is None
        fill()  # And the reserve's room too.
        for command in ("cycle", "status"):
            result = forked(command)
            assert "Traceback" not in result.out and (result.status == 0 or "disk" in result.out), result.out

    result = in_child(scenario)
    if result.status == 77:
        pytest.skip("no file system can be mounted here")
    assert result.status == 0, result.out
    told = [(each["event"], each["reason"]) for each in receiver.heard]
    assert told[0] == ("failure", "The disk is full.")
    assert [kind for kind, _ in told] == ["failure", "promotion", "failure", "rollback"]


def test_limits_on_files_and_on_sqlite_are_as_clear(forked, configure, offline):
    configure(tracking=offline)
    assert forked("schedule", "status").status == 0

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    def small_database():
        real = Store.__init__

        def limited(store, *arguments):
            real(store, *arguments)
            event.listen(store.engine, "checkout", lambda raw, *_: raw.execute("PRAGMA max_page_count = 1"))

        Store.__init__ = limited
        trap(Store, "begin_cycle", lambda store, *_: store.note("x", "x" * 10**6, "x"))()

    for lay in (small_files, small_database):
        result = forked("cycle", before=lay)
        assert result.status == 1 and "the disk is full" in result.out and "Traceback" not in result.out
    assert ran(forked("pairs")) == PHASES[:3]


def test_a_run_that_is_killed_has_paid_for_its_time_and_calls(forked, configure, offline):
    configure(tracking=offline, schedule={"budget": {"cost": 1, "price_per_hour": 1e9}})

    def lay():
        meter._BEAT_SECONDS = 0.05
        meter.Meter.require = lambda *_: None
        beats = threading.Semaphore(0)
        charge = meter.Meter._charge_time
        meter.Meter._charge_time = lambda self: charge(self) or beats.release()
        trap(files, "_flush", lambda path: path.name == WRITES[0] and beats.acquire())()

    assert forked("cycle", before=lay).status == -signal.SIGKILL
    result = forked("cycle")
    assert (result.status, ran(result)) == (0, []) and "budget of cost is spent" in result.out
    assert json.loads(forked("schedule", "status", "--json").out)["spent_today"]["calls"] > 0


def test_sigterm_is_no_failure_and_an_error_is_told_without_its_words(forked, configure, offline, receiver):
    configure(tracking=offline)
    stop = trap(
        files, "_flush", lambda path: path.name == WRITES[0], lambda: os.kill(os.getpid(), signal.SIGTERM)
    )
    assert forked("cycle", before=stop).status == 143
    crash = trap(files, "_flush", lambda path: path.name == WRITES[1], lambda: {}["a user's prompt"])
    assert forked("cycle", before=crash).status and forked("cycle", before=crash).status
    (told,) = receiver.heard
    assert told["reason"].startswith("KeyError in the phase check") and "prompt" not in json.dumps(told)


def test_a_kill_is_told_even_if_every_run_is_killed(forked, configure, offline, receiver):
    configure(tracking=offline)
    for _ in range(3):
        assert forked("cycle", before=trap(supervisor, "run_phase", lambda *_: True)).status == -9
    assert [each["reason"][:13] for each in receiver.heard] == ["It was killed"]
