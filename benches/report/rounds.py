"""rounds.py PROGRAMS ROUNDS [CASE...]: runs each case once in every round, and passes on the JSON lines.

Every other round goes backwards, so that no subject always follows the same one.
"""

import subprocess
import sys
from pathlib import Path

# These vary too little to be worth a second round.
ONCE = {"heap", "idle_cpu"}


def cases_of(program: Path) -> list[list[str]]:
    listed = subprocess.run([program], check=True, capture_output=True, text=True).stdout
    return [[str(program), *line.split()] for line in listed.splitlines()]


def main(programs: Path, rounds: int, wanted: set[str]) -> None:
    cases = cases_of(programs / "time") + cases_of(programs / "heap")
    names = {name for _, name, _ in cases}
    if unknown := wanted - names:
        sys.exit(f"no case is called {', '.join(sorted(unknown))}; there are {', '.join(sorted(names))}")
    cases = [case for case in cases if case[1] in (wanted or names)]
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}", file=sys.stderr)
        for case in cases:
            if subprocess.run(case).returncode != 0:
                sys.exit(f"{case[1]} failed for {case[2]}")
        cases = [case for case in reversed(cases) if case[1] not in ONCE]


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), set(sys.argv[3:]))
