"""Rewrites the chart, and what stands between `<!-- bench: NAME -->` and `<!-- /bench -->` in the docs."""

import os
import platform
import re
import subprocess
from pathlib import Path

import chart
import tables
from figures import INLINE, OURS, TARGETS, Rounds, amount, median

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


def headline(rounds: Rounds) -> str:
    def of(workload: str, subject: str = OURS) -> str:
        return amount(workload, median(rounds, workload, subject))

    def ratio(workload: str, peer: str, subject: str = OURS) -> str:
        target = next(target for target in TARGETS if target.workload == workload and peer in target.peers)
        return f"{target.ratio(rounds, subject):.1f}×"

    def rate(workload: str) -> str:
        return f"{round(1e9 / median(rounds, workload, OURS), -3):,.0f}"

    return (
        f"- A `tell` takes {of('tell')}: {ratio('tell', 'actix')} the speed of actix, and {ratio('tell', 'xtra')} "
        f"that of the best of kameo, ractor and xtra. An `ask` takes {of('ask')}: {ratio('ask', 'actix')} and "
        f"{ratio('ask', 'xtra')}. To an inline actor it takes {of('ask', INLINE)}: {ratio('ask', 'actix', INLINE)} and "
        f"{ratio('ask', 'xtra', INLINE)}.\n"
        f"- A service takes {rate('http_command')} synced commands a second over HTTP, "
        f"{ratio('http_command', 'restate')} as many as Restate.\n"
        f"- It runs {round(1e9 / median(rounds, 'workflow', OURS), -2):,.0f} workflows of three steps a second, "
        f"{ratio('workflow', 'restate')} as many as Restate and, on PostgreSQL, {ratio('workflow_postgres', 'dbos')} as many as DBOS.\n"
        f"- PostgreSQL takes {rate('durable_postgres')} synced commands a second, "
        f"{ratio('durable_postgres', 'cqrs-es')} as many as with cqrs-es. The embedded store takes "
        f"{rate('durable_fjall')}, at {ratio('durable_fjall', 'raw')} the cost of bare writes."
    )


def write(rounds: Rounds) -> None:
    parts = {"targets": tables.targets, "medians": tables.medians, "hardware": hardware, "headline": headline}

    def fill(match: re.Match[str]) -> str:
        return f"<!-- bench: {match[1]} -->\n\n{parts[match[1]](rounds)}\n\n<!-- /bench -->"

    for path in (PAGE, ROOT / "README.md"):
        path.write_text(re.sub(r"<!-- bench: (\w+) -->.*?<!-- /bench -->", fill, path.read_text(), flags=re.DOTALL))
    PAGE.with_suffix(".svg").write_text(chart.svg(rounds))
