"""The measured rounds, and the targets that they are held against."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

OURS = "bombay"
SUPERVISED = "bombay_supervised"
INLINE = "bombay_inline"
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
    # The peers' workload, if it is another.
    beside: str | None = None
    # Which of Bombay's subjects the target is for.
    subject: str = OURS

    def best(self, rounds: Rounds) -> str:
        return min(self.peers, key=lambda peer: median(rounds, self.beside or self.workload, peer))

    def ratio(self, rounds: Rounds, subject: str | None = None) -> float:
        peer = median(rounds, self.beside or self.workload, self.best(rounds))
        cost = median(rounds, self.workload, subject or self.subject) / peer
        return cost if self.ceiling else 1 / cost

    def is_met(self, ratio: float) -> bool:
        return ratio <= self.factor if self.ceiling else ratio >= self.factor


TARGETS = (
    Target("tell", ("actix",), 2),
    Target("tell", THREADED, 5),
    Target("tell_threads", THREADED, 3),
    Target("ask", ("actix",), 1.5),
    Target("ask", THREADED, 2.5),
    Target("ask", ("actix",), 2, subject=INLINE),
    Target("ask", THREADED, 3.3, subject=INLINE),
    Target("spawn", ("actix", *THREADED), 1.5),
    Target("spawn", ("actix", *THREADED), 2, subject=INLINE),
    Target("idle_bytes", ("actix", *THREADED), 1),
    Target("fat_enum", ("lean",), 1.5, ceiling=True),
    Target("durable_fjall", ("raw",), 2, ceiling=True),
    Target("personal", ("plain",), 1.3, ceiling=True),
    Target("durable_postgres", ("cqrs-es",), 6),
    Target("catch_up_postgres", (OURS,), 4, beside="durable_postgres"),
    Target("event_bytes_postgres", ("cqrs-es",), 2, ceiling=True),
    Target("p50_postgres", ("cqrs-es",), 1, ceiling=True),
    Target("p99_postgres", ("cqrs-es",), 1, ceiling=True),
    Target("transfer", ("disintegrate",), 3),
    Target("transfer_zipf", ("sql",), 1),
    Target("shards", ("one_database",), 3),
    Target("page", ("small",), 1.5, ceiling=True),
    Target("page_graphql", ("small",), 1.5, ceiling=True),
    Target("page_postgres", ("sql",), 2, ceiling=True),
    Target("indexes_fjall", ("plain",), 2, ceiling=True),
    Target("indexes_postgres", ("plain",), 2, ceiling=True),
    Target("live_windows", ("twenty_open",), 1.5, ceiling=True),
    Target("real_log", ("released",), 3),
    Target("real_log_bytes", ("released",), 1, ceiling=True),
    Target("cluster_cpu", ("one_node",), 2, ceiling=True),
    Target("slow_neighbour", ("alone",), 1.5, ceiling=True),
    Target("remote_ask", ("zenoh",), 1.3, ceiling=True),
    Target("http_command", ("restate",), 8),
    Target("workflow", ("restate",), 3),
    Target("workflow_postgres", ("dbos",), 1),
    Target("heap_bytes_1000000", (OURS,), 1.2, ceiling=True, beside="heap_bytes_200000"),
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
        return f"{value / 2**20:.0f} MiB" if value >= 2**20 else f"{value:,.0f} B"
    units = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"))
    scale, unit = next((unit for unit in units if value >= unit[0]), (1, "ns"))
    return f"{value / scale:.{0 if value >= 100 * scale else 1}f} {unit}"
