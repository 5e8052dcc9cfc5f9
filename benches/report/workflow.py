#!/usr/bin/env python3
"""Workflows of three steps, each started and awaited by one request from wrk. It has the command line of `time`."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from http_load import FOLDER, Server, free_address, nanoseconds, post, start, start_bombay, start_restate

CONNECTIONS = 64
WARM_UP_WORKFLOWS = 3_000


def bombay(cleanup: ExitStack, store: list[str], profile: str = "release") -> Server:
    program = f"{profile}/bombay_workflow"
    subprocess.run([Path(os.environ["HTTP_SERVICES"], program), "migrate", *store], check=True, capture_output=True)
    address, token = start_bombay(cleanup, program, store)
    post(f"http://{address}/graphql", {"query": "{ me { id } }"}, token)
    return Server(address, "bombay", token)


def new_schema() -> str:
    return f"workflow_{secrets.token_hex(4)}"


def dbos(cleanup: ExitStack, _: str) -> Server:
    address = free_address()
    start(cleanup, [shutil.which("node") or "node", FOLDER / "dbos.mjs", address, os.environ["BOMBAY_POSTGRES"], new_schema()], {})
    post(f"http://{address}/first", 1)
    return Server(address, "dbos")


# Each workload's subjects, given a new folder. Restate has a store of its own, and DBOS needs PostgreSQL.
CASES: dict[tuple[str, str], Callable[[ExitStack, str], Server]] = {
    ("workflow", "bombay"): lambda cleanup, data: bombay(cleanup, ["--data", data]),
    ("workflow", "bombay_lto"): lambda cleanup, data: bombay(cleanup, ["--data", data], "lto"),
    ("workflow", "restate"): lambda cleanup, data: Server(start_restate(cleanup, data), "restate"),
    ("workflow_postgres", "bombay"): lambda cleanup, _: bombay(
        cleanup, ["--postgres", os.environ["BOMBAY_POSTGRES"], "--postgres-schema", new_schema()]
    ),
    ("workflow_postgres", "dbos"): dbos,
}


def measure(workload: str, subject: str) -> None:
    with ExitStack() as cleanup:
        server = CASES[workload, subject](cleanup, cleanup.enter_context(tempfile.TemporaryDirectory()))
        value = nanoseconds("workflow.lua", server, CONNECTIONS, WARM_UP_WORKFLOWS)
    print(json.dumps({"workload": workload, "subject": subject, "value": value}))


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*sys.argv[1:])
    elif "RESTATE" in os.environ:
        print(*(" ".join(case) for case in CASES), sep="\n")
