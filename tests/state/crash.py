"""`python -m tests.state.crash START CASES ARGUMENT...` kills `sts ARGUMENT...` at each of its steps in turn.

A step is any flush, rename or deletion. CASES/N is the folder START as the kill at step N left it, and the
last of them is that of a run which was not killed.
"""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from sts_encoder.cli.app import sts
from sts_encoder.cli.startup import load_arrow_without_pandas


def run_until(last_step, arguments):
    steps = itertools.count(1)

    def fatal(function):
        def step(*arguments, **keywords):
            if next(steps) == last_step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **keywords)

        return step

    for name in ("fsync", "replace", "rename", "unlink"):
        setattr(os, name, fatal(getattr(os, name)))
    sts.main(arguments, standalone_mode=False)


def main(start, cases, *arguments):
    load_arrow_without_pandas()
    import sts_encoder.state  # noqa: F401 - once, instead of in every child

    for step in itertools.count(1):
        case = shutil.copytree(start, Path(cases, str(step)))
        if (child := os.fork()) == 0:
            os.chdir(case)
            run_until(step, arguments)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != -signal.SIGKILL:
            sys.exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
