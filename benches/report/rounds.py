"""rounds.py PROGRAMS ROUNDS [CASE...]: runs each case once in every round, and passes on the JSON lines.

Every other round goes backwards, so that no subject always follows the same one.
"""

import subprocess
import sys
from pathlib import Path

# The most rounds of the cases that vary too little to be worth a second, or that take long.
MOST_ROUNDS = {"heap": 1, "waiting_workflows": 1, "idle_tenants": 1, "workflow_postgres": 3, "idle_cpu": 1, "real_log": 3, "page": 3, "page_postgres": 3, "application_fjall": 3, "application_postgres": 3}


def cases_of(program: Path) -> list[list[str]]:
    listed = subprocess.run([program], check=True, capture_output=True, text=True).stdout
    return [[str(program), *line.split()] for line in listed.splitlines()]


def main(programs: Path, rounds: int, wanted: set[str]) -> None:
    scripts = [Path(__file__).with_name(script) for script in ("real_log.py", "http_command.py", "workflow.py")]
    cases = [case for program in (programs / "time", programs / "heap", *scripts) for case in cases_of(program)]
    names = {name for _, name, _ in cases}
    if unknown := wanted - names:
        sys.exit(f"no case is called {', '.join(sorted(unknown))}; there are {', '.join(sorted(names))}")
    cases = [case for case in cases if case[1] in (wanted or names) or case[1] == "disk_sync"]
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}", file=sys.stderr)
        for case in cases:
            if subprocess.run(case).returncode != 0:
                sys.exit(f"{case[1]} failed for {case[2]}")
        cases = [case for case in reversed(cases) if MOST_ROUNDS.get(case[1], rounds) > number]


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), set(sys.argv[3:]))
