"""How the work grows with the fleet.

SIZES=1000,3000 and SHAPES=a choose the fleets, and SKIP=commands,race leaves out steps.
"""

import gc
import os
import resource
import time
from itertools import pairwise

from benchmarks.apart import ApartRig
from benchmarks.scale import commands, race, steps
from benchmarks.scale.shapes import SHAPES, Fleet

METHOD = """\
Scale. Verdicts are scripted, so `probe` opens no sockets, and nothing is throttled.
At every size, calls are answered in-process without botocore, except those of `index` after an
apply, of the sweep, of the commands, and of whatever runs in a process of its own.
Peaks and longest invocations are from such processes, one for each function. A modelled time is the
CPU at the function's share, and an assumed latency for each call, as if no calls overlapped."""

# Each step prints its results, and returns the figures that are compared between the sizes.
STEPS = {
    "apply": steps.load,
    "steady": steps.steady,
    "change": steps.change_of_health,
    "registration": steps.registration,
    "commands": commands.measure,
    "race": race.measure,
    "heaviest": steps.heaviest,
}


def measure(fleet, skipped):
    print(f"{fleet.size:,} workloads, {SHAPES[fleet.shape]}")
    figures, started = {}, time.monotonic()
    with ApartRig() as rig:
        for name in (each for each in STEPS if each not in skipped):
            try:
                figures |= STEPS[name](rig, fleet) or {}
            except AssertionError as error:
                print(f"  FAILED in the step `{name}`: {error}")
                if name == "apply":
                    break
            finally:
                rig.print_errors()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"  (That took {time.monotonic() - started:.0f}s. The benchmark peaked at {peak:.0f} MB.)"
    )
    return figures


def compare(shape, found):
    sizes = sorted(size for size in found if found[size])
    if len(sizes) < 2:
        return
    print(f"Ratios, {SHAPES[shape]}")
    for small, large in pairwise(sizes):
        ratios = (f"{n} {found[large][n] / found[small][n]:.1f}x" for n in steps.GROWING)
        print(f"  {large / small:g} times the fleet, from {small:,}: {', '.join(ratios)}")
    small, large = found[sizes[0]], found[sizes[-1]]
    for name in (each for each in small if each in large and each not in steps.GROWING):
        print(f"  {sizes[-1]:,} against {sizes[0]:,}: {name} {large[name] / small[name]:.2f}x")


def main():
    sizes = [int(each) for each in os.environ.get("SIZES", "1000,10000,100000").split(",")]
    print(METHOD)
    with ApartRig() as rig:  # Or the first fleet would pay for the imports.
        rig.apply(Fleet("a", 100).documents())
    for shape in os.environ.get("SHAPES", ",".join(SHAPES)).split(","):
        found = {}
        for size in sizes:
            found[size] = measure(Fleet(shape, size), os.environ.get("SKIP", "").split(","))
            gc.collect()
        compare(shape, found)
