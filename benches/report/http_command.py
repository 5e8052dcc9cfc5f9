#!/usr/bin/env python3
"""Durable commands over HTTP, from wrk to a service of counters. It has the command line of `time`.

The environment names the build folder of the services in COUNTERS, and Restate's server in RESTATE.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

SCRIPT = Path(__file__).resolve().parents[1] / "http/add.lua"
CONNECTIONS = (64, 256)
# After this many commands, 95 % of the counters exist.
WARM_UP_COMMANDS = 30_000
SECONDS = 10
START_SECONDS = 60


@dataclass(frozen=True)
class Server:
    address: str
    # Which of the script's requests it takes.
    requests: str
    token: str = "none"
    # Returns how many commands are stored. Without it, a status of 200 is proof enough.
    stored: Callable[[], int] | None = None


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def post(url: str, body: object, token: str = "none", key: str | None = None) -> bytes:
    """Tries until the server, which may still be starting, answers."""
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
    headers |= {"Idempotency-Key": key} if key else {}
    deadline = time.monotonic() + START_SECONDS
    while True:
        try:
            with build_opener(ProxyHandler({})).open(Request(url, json.dumps(body).encode(), headers), timeout=10) as answer:
                return bytes(answer.read())
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def check_repeat(add: Callable[[], bytes]) -> None:
    if add() != add():
        sys.exit("a repeated idempotency key had a second effect")


def start(cleanup: ExitStack, command: list[str | Path], variables: dict[str, str]) -> None:
    process = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)


def bombay(profile: str, cleanup: ExitStack, data: str) -> Server:
    program, address = Path(os.environ["COUNTERS"], profile, "bombay_counters"), free_address()
    variables = {"COUNTERS_SECRET": secrets.token_hex(32)}
    token = subprocess.check_output([program, "token", "wrk", "--scope", "count"], env=variables, text=True).strip()
    start(cleanup, [program, "serve", "--listen", address, "--data", data], variables)

    def stored() -> int:
        query = 'mutation { add(id: "0", input: {amount: 0}) { position } }'
        return int(json.loads(post(f"http://{address}/graphql", {"query": query}, token))["data"]["add"]["position"])

    repeated = {"query": 'mutation { add(id: "0", input: {amount: 1}, idempotencyKey: "same") { version } }'}
    check_repeat(lambda: post(f"http://{address}/graphql", repeated, token))
    return Server(address, "bombay", token, stored)


def restate(cleanup: ExitStack, data: str) -> Server:
    objects, node, admin, ingress = (free_address() for _ in range(4))
    start(cleanup, [Path(os.environ["COUNTERS"], "release/restate_counters"), objects], {})
    variables = {
        "RESTATE_BIND_IP": "127.0.0.1",
        "RESTATE_ADVERTISED_HOST": "127.0.0.1",
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_LISTEN_MODE": "tcp",
        "RESTATE_BIND_ADDRESS": node,
        "RESTATE_ADMIN__BIND_ADDRESS": admin,
        "RESTATE_INGRESS__BIND_ADDRESS": ingress,
    }
    start(cleanup, [os.environ["RESTATE"], "--base-dir", data, "--default-num-partitions=4", "--log-filter=warn"], variables)
    post(f"http://{admin}/deployments", {"uri": f"http://{objects}"})
    check_repeat(lambda: post(f"http://{ingress}/Counter/0/add", 1, key="same"))
    return Server(ingress, "restate")


def load(server: Server, connections: int, seconds: int) -> tuple[int, int]:
    """Returns how many commands were answered, and in how many microseconds."""
    before = server.stored() if server.stored else 0
    flags = ["--threads=1", f"--connections={connections}", f"--duration={seconds}", "--timeout=30", f"--script={SCRIPT}"]
    arguments = [f"http://{server.address}", server.requests, secrets.token_hex(8), server.token]
    summary = json.loads(subprocess.check_output(["wrk", *flags, *arguments], text=True).splitlines()[-1])
    # GraphQL answers 200 to a command that it has refused, too.
    if summary["failed"] or (server.stored and server.stored() - before < summary["answered"]):
        sys.exit(f"{server.requests} did not store every command: {summary}")
    return summary["answered"], summary["micros"]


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
            stored = 0
            while stored < WARM_UP_COMMANDS:
                stored += load(server, connections, 1)[0]
            answered, micros = load(server, connections, SECONDS)
            figures[f"http_command_{connections}"] = 1e3 * micros / answered
    for workload, value in {"http_command": min(figures.values()), **figures}.items():
        print(json.dumps({"workload": workload, "subject": subject, "value": value}))


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[2])
    elif "RESTATE" in os.environ:
        print(*(f"http_command {subject}" for subject in SUBJECTS), sep="\n")
