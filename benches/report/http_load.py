"""What the cases over HTTP share: starting their servers, and loading them with wrk.

The environment names the build folder of the services in HTTP_SERVICES, and Restate's server in RESTATE.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

FOLDER = Path(__file__).resolve().parents[1] / "http"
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


def start(cleanup: ExitStack, command: list[str | Path], variables: dict[str, str]) -> None:
    process = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)


def start_bombay(cleanup: ExitStack, program: str, store: list[str]) -> tuple[str, str]:
    """Returns the service's address and a token for it. `program` is a path in the build folder."""
    path, address = Path(os.environ["HTTP_SERVICES"], program), free_address()
    variables = {"BENCH_SECRET": secrets.token_hex(32)}
    token = subprocess.check_output([path, "token", "wrk", "--scope", "bench"], env=variables, text=True).strip()
    start(cleanup, [path, "serve", "--listen", address, *store], variables)
    return address, token


def start_restate(cleanup: ExitStack, data: str) -> str:
    """Returns the address of its ingress."""
    objects, node, admin, ingress = (free_address() for _ in range(4))
    start(cleanup, [Path(os.environ["HTTP_SERVICES"], "release/restate_services"), objects], {})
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
    return ingress


def load(script: str, server: Server, connections: int, seconds: int) -> tuple[int, int]:
    """Returns how many requests were answered, and in how many microseconds."""
    before = server.stored() if server.stored else 0
    flags = ["--threads=1", f"--connections={connections}", f"--duration={seconds}", "--timeout=30", f"--script={FOLDER / script}"]
    arguments = [f"http://{server.address}", server.requests, secrets.token_hex(8), server.token]
    summary = json.loads(subprocess.check_output(["wrk", *flags, *arguments], text=True).splitlines()[-1])
    # GraphQL answers 200 to a command that it has refused, too.
    if summary["failed"] or (server.stored and server.stored() - before < summary["answered"]):
        sys.exit(f"{server.requests} did not carry out every request: {summary}")
    return summary["answered"], summary["micros"]


def nanoseconds(script: str, server: Server, connections: int, warm_up: int) -> float:
    """The time for each request over ten seconds, once `warm_up` requests have been answered."""
    while warm_up > 0:
        warm_up -= load(script, server, connections, 1)[0]
    answered, micros = load(script, server, connections, 10)
    return 1e3 * micros / answered
