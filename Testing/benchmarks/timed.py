"""Times one case in this process: `timed.py MODULE FUNCTION`, in the folder of the inputs.

The function prepares, and returns the work to be timed; or that and the share of the job it does.
"""

import importlib
import sys
import time
import warnings

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    prepared = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])()
    work, share = prepared if isinstance(prepared, tuple) else (prepared, 1)
    times = []
    while len(times) < 3 and sum(times) < 8:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    print(f"\n{min(times) / share}")
