import json
import os
import shutil
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from pathlib import Path

import pytest
import yaml

from verdigris.core.errors import InputError
from verdigris.core.settings.schedule import ScheduleSettings
from verdigris.core.store import Store
from verdigris.pipeline.unattended.budget import Budget, Idle
from verdigris.pipeline.unattended.facts import read_diary, schedule_facts
from verdigris.pipeline.unattended.timetable import next_run

EXAMPLES = Path(str(files("verdigris.configs") / "schedulers"))


def runs(cron, start, count, zone="UTC"):
    settings, moment, found = ScheduleSettings(cron=cron, timezone=zone), datetime.fromisoformat(start), []
    for _ in range(count):
        found.append(moment := next_run(settings, moment, moment))
    return found


@pytest.mark.parametrize(
    ("weekdays", "expected"),
    [
        ("0", "Sun"),
        ("7", "Sun"),
        ("1-5", "Mon Tue Wed Thu Fri"),
        ("0-2", "Sun Mon Tue"),
        ("5-7", "Sun Fri Sat"),
        ("FRI-sun", "Sun Fri Sat"),
        ("mon-sun", "Sun Mon Tue Wed Thu Fri Sat"),
        ("mon-0/3", "Sun Mon Thu"),
        ("sun-sun,0-0", "Sun Sun"),
        ("*/2", "Sun Tue Thu Sat"),
        ("1-5/2,sat", "Mon Wed Fri Sat"),
    ],
)
def test_weekdays_are_crons(weekdays, expected):
    found = runs(f"0 3 * * {weekdays}", "2026-01-03T12:00Z", len(expected.split()))  # From a Saturday.
    assert " ".join(f"{moment:%a}" for moment in found) == expected


def test_a_day_of_the_month_and_a_weekday_mean_either():
    assert [moment.day for moment in runs("0 0 13 * 5", "2026-01-01T12:00Z", 4)] == [2, 9, 13, 16]
    assert runs("@weekly", "2026-01-01T12:00Z", 1)[0].day == 4


def test_steps_are_crons():
    assert [m.month for m in runs("0 0 1 jan-jun/2 *", "2025-12-15T00:00Z", 4)] == [1, 3, 5, 1]
    assert [(m.day, m.hour) for m in runs("*/60 */24 * * *", "2026-01-01T12:00Z", 2)] == [(2, 0), (3, 0)]


def test_summer_time_neither_skips_nor_repeats_a_daily_run():
    assert [m.hour for m in runs("0 9 * * *", "2026-03-28T00:00Z", 2, "Europe/Oslo")] == [8, 7]
    assert [m.day for m in runs("30 2 * * *", "2026-03-28T00:00Z", 3, "Europe/Oslo")] == [28, 29, 30]
    assert [m.day for m in runs("30 2 * * *", "2026-10-24T00:00Z", 3, "Europe/Oslo")] == [24, 25, 26]
    assert [m.hour for m in runs("30 * * * *", "2026-10-25T00:00Z", 3, "Europe/Oslo")] == [0, 1, 2]
    assert [m.hour for m in runs("*/30 2 * * *", "2026-10-24T23:00Z", 4, "Europe/Oslo")] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "cron", ["* * * *", "61 * * * *", "0 0 * * 8", "0 0 * * 5-2", "0 0 30 2 *", "*/0 * * * *"]
)
def test_a_bad_expression_is_named(cron):
    with pytest.raises(InputError, match=r"schedule\.cron"):
        runs(cron, "2026-01-01T00:00Z", 1)


@pytest.mark.parametrize(
    "arguments",
    [
        "--every 5",
        "--every 1h --cron @daily",
        "--cron x",
        "--set schedule.timezone=Mars",
        "--set schedule.budget.cost=5",
        "pause",
    ],
)
def test_bad_settings_start_nothing(verdigris, tmp_path, arguments):
    assert verdigris("schedule", *arguments.split()).status == 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_spending_adds_up_over_the_zones_day(tmp_path, request, database):
    place = request.getfixturevalue("postgres_url") if database == "postgres" else tmp_path / "state.db"
    prices = {"cost": 5, "price_per_hour": 2, "price_per_million_tokens": 0.5}
    settings = ScheduleSettings(timezone="Asia/Tokyo", budget=prices)

    def at(moment):
        return Budget(Store(place, datetime.fromisoformat(moment).timestamp), settings)

    at("2026-01-01T15:00Z").charge(hours=1.5, calls=3)
    at("2026-01-02T01:00Z").require("cost")
    at("2026-01-02T02:00Z").charge(tokens=4_000_000)
    with pytest.raises(Idle, match=r"cost is spent \(5 of 5\)"):
        at("2026-01-02T14:59Z").require("cost")
    assert at("2026-01-02T15:00Z").today().cost == 0


def eventually(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise AssertionError("It never happened.")


@pytest.fixture
def start(tmp_path):
    started = []

    def scheduler(script, **schedule):
        code = (
            "from verdigris.core.settings.root import Settings\n"
            "from verdigris.pipeline.unattended.scheduler import Scheduler, Workspace\n"
            f"workspace = Workspace(Settings(workspace='work', schedule={schedule}))\n"
            f"Scheduler(workspace, {['sh', '-c', script]}).run()"
        )
        started.append(subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path))
        return started[-1]

    yield scheduler
    for process in started:
        process.terminate()
        process.wait()


def test_a_crash_does_not_stop_the_scheduler_and_sigterm_stops_its_cycle(
    start, workspace, tmp_path, receiver, verdigris
):
    script = "if [ -e crashed ]; then trap 'touch stopped; exit' TERM; touch second; sleep 99 & wait; "
    scheduler = start(script + "else touch crashed; kill -9 $$; fi", every="1s")
    eventually((tmp_path / "second").exists)
    eventually(lambda: receiver.heard)
    assert receiver.heard[0]["event"] == "failure" and "killed" in receiver.heard[0]["text"]
    assert "runs every 1s" in verdigris("schedule", "status", "--set", "workspace=work").out
    second = verdigris("schedule", "--set", "workspace=work")
    assert second.status == 1 and "a scheduler is running" in second.err
    scheduler.terminate()
    assert scheduler.wait() == 0 and (tmp_path / "stopped").exists()
    assert not schedule_facts(workspace)["running"]


def test_missed_runs_are_made_up_for_once(start, workspace, tmp_path):
    workspace.root.mkdir()
    missed = {"when": 'at "@yearly"', "next_run": "2020-01-01T00:00:00Z"}
    (workspace.root / "schedule.json").write_text(json.dumps(missed))
    start("echo >> ran; exit 2", cron="@yearly")
    eventually(lambda: read_diary(workspace).last_status == 2)
    assert [event.reason for event in workspace.store.events()] == ["Its settings could not be used."]
    assert read_diary(workspace).next_run > datetime.now(UTC) and (tmp_path / "ran").read_text() == "\n"


def test_a_restart_keeps_the_interval():
    last = datetime(2026, 1, 1, tzinfo=UTC)
    assert next_run(ScheduleSettings(every="6h"), last, last + timedelta(hours=1)) == last + timedelta(
        hours=6
    )
    assert next_run(ScheduleSettings(every="6h"), None, last) == last
    set_back = last - timedelta(days=365)
    assert next_run(ScheduleSettings(every="6h"), last, set_back) == set_back + timedelta(hours=6)


def test_the_command_runs_the_real_cycle_which_heeds_the_pause(workspace, verdigris, tmp_path):
    (tmp_path / "mine.yaml").write_text("workspace: work")
    store = workspace.store
    assert verdigris("schedule", "-c", "mine.yaml", "pause", "--reason", "An audit.").status == 0
    command = [sys.executable, "-m", "verdigris.pipeline.cli", "schedule", "--every", "1d", "-c", "mine.yaml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as scheduler:
        try:
            assert "paused until `verdigris schedule resume`. An audit." in scheduler.stdout.readline()
        finally:
            scheduler.send_signal(signal.SIGINT)
    assert scheduler.returncode == 0
    assert json.loads(verdigris("schedule", "status", "--json", "-c", "mine.yaml").out)["paused"]
    assert verdigris("schedule", "resume", "-c", "mine.yaml").status == 0
    assert [event.action for event in store.events()] == ["schedule_pause", "schedule_resume"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_example(tmp_path):
    for unit in EXAMPLES.glob("verdigris-cycle.*"):
        installed = str(Path(sys.executable).parent)
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/verdigris/bin", installed))
    units = sorted(tmp_path.iterdir())
    result = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    # A misspelt key is only warned of.
    assert (len(units), result.returncode) == (2, 0) and "verdigris-cycle" not in result.stderr, result.stderr


def test_the_cronjob_fits_the_kubernetes_schema_and_fails_only_on_a_failure(tmp_path):
    import kubernetes_validate

    claim, job = yaml.safe_load_all((EXAMPLES / "cronjob.yaml").read_text())
    for resource in (claim, job):
        kubernetes_validate.validate(resource, kubernetes_validate.utils.latest_version(), strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(
            job | {"spec": job["spec"] | {"timezone": "UTC"}},
            kubernetes_validate.utils.latest_version(),
            strict=True,
        )
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    (tmp_path / "verdigris").write_text("#!/bin/sh\nexit $STATUS")
    (tmp_path / "verdigris").chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    ends = [subprocess.call(container["command"], env={"PATH": path, "STATUS": str(n)}) for n in range(5)]
    assert ends == [0, 1, 2, 0, 0]
