"""The measured rounds, and the targets that they are held against."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

OURS = "bombay"
SUPERVISED = "bombay_supervised"
THREADED = ("kameo", "ractor", "xtra")

# Each round's value, by workload and subject.
Rounds = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Target:
    """Against the best of `peers`, Bombay is `factor` times as good, or with `ceiling` costs at most that."""

    workload: str
    peers: tuple[str, ...]
    factor: float
    ceiling: bool = False

    def best(self, rounds: Rounds) -> str:
        return min(self.peers, key=lambda peer: median(rounds, self.workload, peer))

    def ratio(self, rounds: Rounds, subject: str = OURS) -> float:
        cost = median(rounds, self.workload, subject) / median(rounds, self.workload, self.best(rounds))
        return cost if self.ceiling else 1 / cost

    def is_met(self, ratio: float) -> bool:
        return ratio <= self.factor if self.ceiling else ratio >= self.factor


TARGETS = (
    Target("tell", ("actix",), 2),
    Target("tell", THREADED, 5),
    Target("tell_threads", THREADED, 3),
    Target("ask", ("actix",), 1.5),
    Target("ask", THREADED, 2.5),
    Target("spawn", ("actix", *THREADED), 1.5),
    Target("idle_bytes", ("actix", *THREADED), 1),
    Target("fat_enum", ("lean",), 1.5, ceiling=True),
    Target("durable_fjall", ("raw",), 2, ceiling=True),
    Target("durable_postgres", ("cqrs-es",), 6),
    Target("remote_ask", ("zenoh",), 1.3, ceiling=True),
)


def read(lines: Iterable[str]) -> Rounds:
    rounds: Rounds = {}
    for figure in map(json.loads, lines):
        rounds.setdefault(figure["workload"], {}).setdefault(figure["subject"], []).append(figure["value"])
    return rounds


def median(rounds: Rounds, workload: str, subject: str) -> float:
    return statistics.median(rounds[workload][subject])


def amount(workload: str, value: float) -> str:
    if "allocations" in workload:
        return f"{value:.2f}"
    if "bytes" in workload:
        return f"{value:,.0f} B"
    scale, unit = (1e6, "ms") if value >= 1e6 else (1e3, "µs") if value >= 1e3 else (1, "ns")
    return f"{value / scale:.{0 if value >= 100 * scale else 1}f} {unit}"
