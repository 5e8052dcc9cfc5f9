#!/usr/bin/env python3
"""The import of the fines log, by this tree's binary and by the first release's. It has the command line of `time`.

The environment names the log in REAL_LOG, and the two binaries in IMPORTER and IMPORTER_RELEASED.
"""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BINARIES = {"bombay": "IMPORTER", "released": "IMPORTER_RELEASED"}


def measure(subject: str) -> None:
    source = Path(os.environ["REAL_LOG"])
    with tempfile.TemporaryDirectory() as work:
        log = Path(work) / "log.csv"
        log.write_bytes(gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes())
        start = time.monotonic_ns()
        command = [os.environ[BINARIES[subject]], "import", str(log), "--data", str(Path(work) / "data")]
        importer = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(importer.pid, 0)
        elapsed = time.monotonic_ns() - start
    if status != 0:
        sys.exit("the import failed")
    for workload, value in (("real_log", elapsed), ("real_log_bytes", usage.ru_maxrss * 1024)):
        print(json.dumps({"workload": workload, "subject": subject, "value": value}))


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[2])
    elif "REAL_LOG" in os.environ:
        print(*(f"real_log {subject}" for subject in BINARIES), sep="\n")
