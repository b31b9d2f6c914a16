"""What Prometheus reads. No label comes from a client, or grows with the number of versions."""

from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        counter = partial(Counter, namespace="verdigris", registry=self._registry)
        gauge = partial(Gauge, namespace="verdigris", registry=self._registry)
        histogram = partial(Histogram, namespace="verdigris", registry=self._registry, buckets=_SECONDS)
        self._calls = counter("calls", "Calls to a model.", ("field", "side", "outcome"))
        self._seconds = histogram("answer_seconds", "Time to a whole answer.", ("side",))
        self.errors = counter("errors", "Error replies.", ("status",))
        self.feedback = counter("feedback", "Feedback that was stored.")
        self.skipped_copies = counter("skipped_copies", "Requests in shadow that GREEN had no room for.")
        self.opted_out = counter("opted_out", "Calls that were not stored, as their clients asked.")
        self.lost_records = counter("lost_records", "Calls that were answered and could not be stored.")
        self.waiting_records = gauge("waiting_records", "Calls that wait for the database.")
        self.in_flight = gauge("requests_in_flight", "Requests being served.")
        self.share = gauge("green_share", "GREEN's share of a field.", ("field",))
        self.problems = gauge("problems", "How many problems health lists.")

    def count_call(self, field: str, side: str, latency: float | None) -> None:
        """With no latency, it failed."""
        self._calls.labels(field, side, "failed" if latency is None else "answered").inc()
        if latency is not None:
            self._seconds.labels(side).observe(latency)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
