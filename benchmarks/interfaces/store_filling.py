"""A workspace as three months of traffic leave it, written in bulk."""

from collections import defaultdict
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import orjson
from sqlalchemy import Connection, Table, insert

from verdigris.core.fields import DEFAULT_FIELDS
from verdigris.core.hashing import digest
from verdigris.core.live import GatewayRecord
from verdigris.core.records import ModelVersion
from verdigris.core.rollouts import Rollouts
from verdigris.core.settings.promotion import RolloutSettings
from verdigris.core.store import Store
from verdigris.core.tables.calibration import canary_outcomes, labels
from verdigris.core.tables.cycles import assertions, events
from verdigris.core.tables.live import interactions
from verdigris.core.tables.routing import routed_calls
from verdigris.core.traffic import Stage, Traffic
from verdigris.promotion import rollout
from verdigris.promotion.utility import answer_utility

BASE = ModelVersion(base_hash="stub")
GREEN = ModelVersion(base_hash="stub", adapter_hash="green")
DAY = 86_400
_KEPT_DAYS = 90
_IN_ROLLOUT = 0.02
_CALLS_OF_A_SESSION = 4
_CALLS_OF_A_USER = 50
_CALLS_TO_A_CYCLE = 5000
_CALLS_TO_A_STATUS = 20
_ROWS_AT_ONCE = 20_000
_FIELDS = ("general",) * 7 + ("mathematics",) * 2 + ("law",)
_WORTH = {field: answer_utility(True, 0, DEFAULT_FIELDS[field]) for field in _FIELDS}
_WORDS = "the a of plan river report budget garden letter because should through market early quiet travel"
_VERDICTS = {
    True: '{"status":"passed","kind":"reference","evidence":"The final answer is the reference."}',
    False: '{"status":"contradiction","kind":"arithmetic","severity":1.0,"evidence":"The sum is wrong."}',
    None: '{"status":"unknown","kind":"nothing_to_check","evidence":"No check applies to this answer."}',
}
Row = dict[str, Any]


def fill(root: Path, calls: int) -> Store:
    """The first day is past its retention. The last calls are of a rollout, which is still live."""
    store = Store(root / "state.db")
    now = store.clock()
    began = (now - _KEPT_DAYS * DAY) // DAY * DAY - DAY
    _run_cycles(store, calls // _CALLS_TO_A_CYCLE)
    for cycle in store.cycles():
        (root / "cycles" / str(cycle.number)).mkdir(parents=True)
    traffic = _MadeTraffic(calls, Rollouts(store).active()["general"].number)
    indexes = [index for table in (interactions, routed_calls) for index in table.indexes]
    with store.engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA cache_size = -200000")
        for index in indexes:
            index.drop(connection)
        for number in range(calls):
            traffic.add(number, began + (now - 600 - began) * number / calls)
            if number % _ROWS_AT_ONCE == 0:
                traffic.write(connection)
        traffic.write(connection)
        for index in indexes:
            index.create(connection)
    Traffic(store).report(GatewayRecord(id="stopped", address="", seen=0, stored_until=0))
    store.engine.dispose()
    return store


def _run_cycles(store: Store, count: int) -> None:
    """Every other GREEN is promoted and taken back, so the base serves and the history is long."""
    for number in range(count):
        cycle = store.begin_cycle("stub", BASE).number
        if number % 2:
            store.conclude(cycle, "rejected", "GREEN is no better.")
        else:
            store.promote(cycle, BASE, ModelVersion(base_hash="stub", adapter_hash=str(number)), "Better.")
            store.roll_back("A complaint.", "benchmark")
    state = rollout.start(RolloutSettings(), store.clock())
    Rollouts(store).begin(store.begin_cycle("stub", BASE).number, BASE, GREEN, state)


class _MadeTraffic:
    def __init__(self, calls: int, live: int) -> None:
        self._calls, self._live, self._random = calls, live, Random(0)
        self._rows = defaultdict[Table, list[Row]](list)
        self._prose = [" ".join(self._random.choices(_WORDS.split(), k=12)).capitalize() for _ in range(999)]
        self._names, self._hash = {"blue": BASE.name, "green": GREEN.name}, cache(digest)
        self._user = self._session = self._session_hash = ""

    def add(self, number: int, time: float) -> None:
        random = self._random
        if number % _CALLS_OF_A_SESSION == 0:  # A few users make most of the calls.
            self._user = f"user-{int(random.random() ** 3 * self._calls / _CALLS_OF_A_USER)}"
            self._session = f"session-{number}"
            self._session_hash = digest(self._session)
        id, field, is_right = (
            f"chatcmpl-{random.getrandbits(128):032x}",
            random.choice(_FIELDS),
            random.random() < 0.8,
        )
        is_drawn = number >= self._calls * (1 - _IN_ROLLOUT)
        side = "green" if is_drawn and random.random() < 0.05 else "blue"
        exchange, feedback = self._exchange(field, is_right), self._feedback(is_right)
        checked = is_right if "reference" in exchange else None
        known = (feedback or {}).get("correct", checked)
        asked = exchange | {"id": id, "field": field, "model": self._names[side], "session": self._session}
        served = {
            "interaction": asked | {"timestamp": datetime.fromtimestamp(time, UTC)},
            "time": time,
            "user": self._user,
            "draw": {"rollout": self._live, "side": side, "green_probability": 0.05} if is_drawn else None,
            "latency": 0.2 + random.random(),
        }
        self._rows[interactions].append(
            {
                "id": id,
                "time": time,
                "changed": time + (30 if feedback else 1),
                "gateway": "stopped",
                "field": field,
                "model": self._names[side],
                "problem": exchange["problem"],
                "user_hash": self._hash(self._user),
                "session_hash": self._session_hash,
                "served": orjson.dumps(served).decode(),
                "feedback": feedback and orjson.dumps(feedback).decode(),
                "verdict": _VERDICTS[checked],
                "utility": None if known is None else known * _WORTH[field],
                "rollout": self._live if is_drawn else None,
                "stage": int(Stage.SETTLED if is_drawn else Stage.NEW),
            }
        )
        routed = {"path": "routed", "confidence": random.random(), "checkable": checked is not None}
        self._rows[routed_calls].append({"interaction": id, "field": field} | routed)
        if is_drawn:
            seen = {"side": side, "green_probability": 0.05, "utility": bool(known) * _WORTH[field]}
            heard = {"observation": orjson.dumps(seen).decode(), "time": time, "heard": True}
            self._rows[canary_outcomes].append(
                {"interaction": id, "rollout": self._live, "field": field} | heard
            )
        if feedback and "correct" in feedback:
            label = {"correct": is_right, "by_hand": False, "content": id[-32:], "time": time, "delay": 30}
            self._rows[labels].append({"id": id, "interaction": id} | label)
        if number % _CALLS_TO_A_STATUS == 0:
            look = {"field": "general", "action": "status", "actor": "admin", "reason": ""}
            self._rows[events].append({"time": time} | look)
            claim = {"key": id, "signature": id, "subject": id, "claim": "7", "origin": f"gateway {id}"}
            self._rows[assertions].append({"field": field, "time": time} | claim)

    def write(self, connection: Connection) -> None:
        """Past SQLAlchemy's handling of each value, which would take longer than all the rest."""
        while self._rows:
            table, rows = self._rows.popitem()
            statement = insert(table).compile(connection, column_keys=list(rows[0]))
            names = statement.positiontup or []
            connection.exec_driver_sql(str(statement), [tuple(map(row.get, names)) for row in rows])

    def _exchange(self, field: str, is_right: bool) -> Row:
        random = self._random
        if field == "mathematics":
            first, second = random.randrange(100, 999), random.randrange(100, 999)
            question, total = f"What is {first} + {second}?", first + second + 10 * (not is_right)
            known = {"reference": str(first + second)}
            answer = f"{first} + {second} = {total}. The answer is {total}."
        else:
            question, known = f"{'. '.join(random.choices(self._prose, k=2))}?", {}
            answer = f"{'. '.join(random.choices(self._prose, k=5))}."
        problem = f"text-{random.getrandbits(64):016x}" if not known else f"sum-{question}"
        return known | {
            "prompt": [{"role": "user", "content": question}],
            "problem": problem,
            "response": answer,
        }

    def _feedback(self, is_right: bool) -> Row | None:
        """One call in ten is rated, mostly as it deserves, and one in fifty is told right or wrong."""
        draw = self._random.random()
        if draw < 0.02:
            return {"correct": is_right}
        return {"rating": float(is_right == (draw < 0.1))} if draw < 0.12 else None
