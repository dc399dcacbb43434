"""Runs one job in a process of its own: `python -m shortpet.jobs.worker FOLDER`.

It talks through files in FOLDER, which works under Slicer's launcher on every system: it reads
`job.json`, appends to `status.jsonl`, stops once `cancel` exists, and logs to `log.txt`.
"""

import json
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from shortpet.core.errors import EXPECTED_FAILURES, Cancelled, explain
from shortpet.jobs.commands import build, job_class

JOB, STATUS, CANCEL, LOG = "job.json", "status.jsonl", "cancel", "log.txt"
_REPORT_EVERY_S = 0.1


def main(location: str) -> None:
    folder = Path(location)
    # Nobody drains the pipe while Slicer idles, and a full one would block this process.
    log = os.open(folder / LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(log, stream)
    last_report = 0.0

    def report(**status: Any) -> None:
        with (folder / STATUS).open("a", encoding="utf-8") as stream:
            stream.write(json.dumps(status) + "\n")

    def progress(fraction: float, message: str) -> None:
        nonlocal last_report
        if time.monotonic() - last_report > _REPORT_EVERY_S:
            last_report = time.monotonic()
            if (folder / CANCEL).exists() or not folder.exists():
                raise Cancelled
            report(fraction=float(fraction), message=message)

    report(pid=os.getpid())
    try:
        request = json.loads((folder / JOB).read_text(encoding="utf-8"))
        outcome = build(job_class(request["command"]), request["options"]).run(progress)
    except Cancelled:
        return
    except EXPECTED_FAILURES as error:
        report(error=explain(error))
    else:
        tables = {name: asdict(table) for name, table in outcome.tables.items()}
        report(finished=True, warnings=outcome.warnings, lines=outcome.lines, tables=tables)


if __name__ == "__main__":
    main(sys.argv[1])
