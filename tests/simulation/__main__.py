"""Plays the histories from FIRST up to LAST: python -m tests.simulation FIRST [LAST [STEP]]"""

import gc
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from tests.simulation.play import play
from tests.simulation.requests import Losses

if __name__ == "__main__":
    first, *rest = map(int, sys.argv[1:])
    last, *step = rest or [first]
    seeds, failed, losses = range(first, last + 1, *step), 0, Losses()
    gc.freeze()
    gc.set_threshold(100_000)
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        for failure, lost in pool.map(play, seeds, chunksize=10):
            losses += lost
            if failure:
                print(failure if len(seeds) == 1 else failure.splitlines()[0], flush=True)
                failed += 1
    print(f"{len(seeds) - failed} passed, {failed} failed")
    print(
        f"Of {losses.sent:,.0f} requests, {losses.with_pulsemap:,.0f} were lost. "
        f"With no health checker, {losses.without:,.0f} would have been."
    )
    if failed and len(seeds) > 1:
        print("To read a seed's story: make simulate SEEDS=N")
    sys.exit(bool(failed))
