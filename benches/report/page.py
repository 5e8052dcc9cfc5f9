"""Rewrites the chart, and what stands between `<!-- bench: NAME -->` and `<!-- /bench -->` in the docs."""

import os
import platform
import re
import statistics
import subprocess
from pathlib import Path

import chart
import tables
from figures import INLINE, OURS, Rounds, median

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "book/src/reference/performance.md"
CRATES = ("actix", "kameo", "ractor", "xtra", "tokio", "cqrs-es", "postgres-es", "disintegrate", "fjall", "zenoh")


def found(pattern: str, path: Path) -> str:
    match = re.search(pattern, path.read_text())
    return match[1] if match else "unknown"


def hardware(rounds: Rounds) -> str:
    processor = found(r"model name\s*: (.*)", Path("/proc/cpuinfo"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    rust = subprocess.run(["rustc", "--version"], check=True, capture_output=True, text=True).stdout.split()[1]
    lock = ROOT / "benches/Cargo.lock"
    crates = ", ".join(f"{name} " + found(f'name = "{name}"\nversion = "(.*)"', lock) for name in CRATES)
    server = found(r'restate-server": "(.*)"', ROOT / "benches/http/package.json")
    dbos = found(r'dbos-sdk": "(.*)"', ROOT / "benches/http/package.json")
    sdk = found('name = "restate-sdk"\nversion = "(.*)"', ROOT / "benches/http/Cargo.lock")
    return (
        f"{len(rounds['tell'][OURS])} rounds on {os.cpu_count()} cores of an {processor} with {memory:.0f} GiB, "
        f"{platform.machine()} {platform.system()}, Rust {rust}.\nThe crates are {crates}. Restate is {server}, with restate-sdk {sdk}, and DBOS is {dbos}."
    )


# The README's rows: the words for a workload, its name, Bombay's subject, and the peers.
HEADLINES = (
    ("a `tell` to an actor", "tell", OURS, ("kameo", "actix")),
    ("an `ask`", "ask", OURS, ("kameo", "actix")),
    ("an `ask` to an inline actor", "ask", INLINE, ("kameo", "actix")),
    ("starting and stopping an actor", "spawn", OURS, ("kameo", "actix")),
    ("synced commands on PostgreSQL", "durable_postgres", OURS, ("cqrs-es",)),
    ("synced commands over HTTP, on the embedded store", "http_command", OURS, ("restate",)),
    ("workflows of three steps, likewise", "workflow", OURS, ("restate",)),
    ("the same on PostgreSQL", "workflow_postgres", OURS, ("dbos",)),
)
PRODUCTS = {"restate": "Restate", "dbos": "DBOS"}


def headline(rounds: Rounds) -> str:
    def speed(times: list[float]) -> str:
        if statistics.median(times) < 10_000:
            return f"{statistics.median(times):,.0f} ns ({min(times):,.0f} to {max(times):,.0f})"
        middle, lowest, highest = (float(f"{1e9 / pick(times):.2g}") for pick in (statistics.median, max, min))
        return f"{middle:,.0f} a second ({lowest:,.0f} to {highest:,.0f})"

    def beside(workload: str, subject: str, peer: str) -> str:
        # The range is that of the ratios within each round.
        ratios = [theirs / ours for ours, theirs in zip(rounds[workload][subject], rounds[workload][peer])]
        ratio = median(rounds, workload, peer) / median(rounds, workload, subject)
        return f"{ratio:.1f}× {PRODUCTS.get(peer, peer)} ({min(ratios):.1f} to {max(ratios):.1f})"

    rows = [
        [words, speed(rounds[workload][subject]), ", ".join(beside(workload, subject, peer) for peer in peers)]
        for words, workload, subject, peers in HEADLINES
    ]
    return tables.table([["workload", "Bombay", "as fast as"], *rows])


def write(rounds: Rounds) -> None:
    parts = {"targets": tables.targets, "medians": tables.medians, "hardware": hardware, "headline": headline}

    def fill(match: re.Match[str]) -> str:
        return f"<!-- bench: {match[1]} -->\n\n{parts[match[1]](rounds)}\n\n<!-- /bench -->"

    for path in (PAGE, ROOT / "README.md"):
        path.write_text(re.sub(r"<!-- bench: (\w+) -->.*?<!-- /bench -->", fill, path.read_text(), flags=re.DOTALL))
    PAGE.with_suffix(".svg").write_text(chart.svg(rounds))
