#!/usr/bin/env python3
"""Durable commands over HTTP, from wrk to a service of counters. It has the command line of `time`."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from http_load import Server, nanoseconds, post, start_bombay, start_restate

CONNECTIONS = (64, 256)
# After this many commands, 95 % of the counters exist.
WARM_UP_COMMANDS = 30_000


def check_repeat(add: Callable[[], bytes]) -> None:
    if add() != add():
        sys.exit("a repeated idempotency key had a second effect")


def bombay(profile: str, cleanup: ExitStack, data: str) -> Server:
    address, token = start_bombay(cleanup, f"{profile}/bombay_counters", ["--data", data])

    def stored() -> int:
        query = 'mutation { add(id: "0", input: {amount: 0}) { position } }'
        return int(json.loads(post(f"http://{address}/graphql", {"query": query}, token))["data"]["add"]["position"])

    repeated = {"query": 'mutation { add(id: "0", input: {amount: 1}, idempotencyKey: "same") { version } }'}
    check_repeat(lambda: post(f"http://{address}/graphql", repeated, token))
    return Server(address, "bombay", token, stored)


def restate(cleanup: ExitStack, data: str) -> Server:
    ingress = start_restate(cleanup, data)
    check_repeat(lambda: post(f"http://{ingress}/Counter/0/add", 1, key="same"))
    return Server(ingress, "restate")


SUBJECTS: dict[str, Callable[[ExitStack, str], Server]] = {
    "bombay": partial(bombay, "release"),
    "bombay_lto": partial(bombay, "lto"),
    "restate": restate,
}


def measure(subject: str) -> None:
    figures: dict[str, float] = {}
    # Each gets a new store, since both subjects slow down as theirs grows.
    for connections in CONNECTIONS:
        with ExitStack() as cleanup:
            server = SUBJECTS[subject](cleanup, cleanup.enter_context(tempfile.TemporaryDirectory()))
            figures[f"http_command_{connections}"] = nanoseconds("add.lua", server, connections, WARM_UP_COMMANDS)
    for workload, value in {"http_command": min(figures.values()), **figures}.items():
        print(json.dumps({"workload": workload, "subject": subject, "value": value}))


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[2])
    elif "RESTATE" in os.environ:
        print(*(f"http_command {subject}" for subject in SUBJECTS), sep="\n")
