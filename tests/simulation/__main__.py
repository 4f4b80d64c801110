"""Plays the histories from FIRST up to LAST: python -m tests.simulation FIRST [LAST]"""

import gc
import sys
from concurrent.futures import ProcessPoolExecutor

from tests.simulation.history import play

if __name__ == "__main__":
    seeds, failed = range(int(sys.argv[1]), int(sys.argv[-1]) + 1), 0
    gc.freeze()
    with ProcessPoolExecutor() as pool:
        for failure in filter(None, pool.map(play, seeds, chunksize=10)):
            print(failure if len(seeds) == 1 else failure.splitlines()[0], flush=True)
            failed += 1
    print(f"{len(seeds) - failed} passed, {failed} failed")
    if failed and len(seeds) > 1:
        print("To read a seed's story: make simulate SEEDS=N")
    sys.exit(bool(failed))
