"""filterd with a scanner that crashes, hangs or raises on request. Run it as `python -m testkit.faulty_daemon`."""

import os
import signal
import sys
import time

from testkit.programs import ROOT

COMMAND = (sys.executable, "-m", "testkit.faulty_daemon")
ENVIRONMENT = {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"}

if __name__ == "__main__":
    from filterd.cli import main
    from filterd.pipeline import classifier

    def parse_or_fail(raw, *rest, real=classifier.parse_in_stages):
        if b"POISON crash" in raw:
            os.kill(os.getpid(), signal.SIGKILL)
        if b"POISON hang" in raw:
            time.sleep(3600)
        if b"POISON raise" in raw:
            raise RecursionError("poisoned")
        return real(raw, *rest)

    classifier.parse_in_stages = parse_or_fail
    sys.exit(main())
