"""What Prometheus reads. No label comes from a client, or grows with the number of versions."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.calls = Counter(
            "verdigris_calls", "Calls to a model.", ("field", "side", "outcome"), registry=registry
        )
        self.seconds = Histogram(
            "verdigris_answer_seconds",
            "Time to a whole answer.",
            ("side",),
            registry=registry,
            buckets=_SECONDS,
        )
        self.errors = Counter("verdigris_errors", "Error replies.", ("status",), registry=registry)
        self.feedback = Counter("verdigris_feedback", "Feedback that was stored.", registry=registry)
        self.skipped_copies = Counter(
            "verdigris_skipped_copies", "Requests in shadow that GREEN had no room for.", registry=registry
        )
        self.lost_records = Counter(
            "verdigris_lost_records", "Calls that were answered and could not be stored.", registry=registry
        )
        self.waiting_records = Gauge(
            "verdigris_waiting_records", "Calls that wait for the database.", registry=registry
        )
        self.in_flight = Gauge("verdigris_requests_in_flight", "Requests being served.", registry=registry)
        self.share = Gauge(
            "verdigris_green_share", "GREEN's share of a field.", ("field",), registry=registry
        )
        self.problems = Gauge("verdigris_problems", "How many problems health lists.", registry=registry)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
