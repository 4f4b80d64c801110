"""Breaks a copy of the product in each way in turn: python -m tests.simulation.mutate [WORD...]"""

import gc
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.simulation.mutations import MUTATIONS

SEEDS = 4000  # Each mutation must be caught by one of the first so many.

_ROOT = Path(__file__).parents[2]
_SOURCE = _ROOT / "functions/pulsemap"


def mutated(name):
    """Returns the file, within the package, and its text with the mutation."""
    module, old, new, _ = MUTATIONS[name]
    text = (_SOURCE / f"{module}.py").read_text()
    assert old in text, f"{module}.py no longer has {old!r}"
    return f"{module}.py", text.replace(old, new)


def first_failure(name, saying=""):
    """Returns the first objection to this mutation that has the words `saying` in it, or ""."""
    file, text = mutated(name)
    with TemporaryDirectory() as folder:
        copy = shutil.copytree(_SOURCE, Path(folder, "pulsemap"))
        (copy / file).write_text(text)
        script = f"from tests.simulation.mutate import search; search{name, saying, folder}"
        env = os.environ | {"PYTHONPATH": os.pathsep.join([folder, str(_ROOT)])}
        return subprocess.check_output([sys.executable, "-c", script], env=env, text=True).strip()


def search(name, saying, folder):
    import pulsemap
    from tests.simulation.play import likeliest_first, play

    assert pulsemap.__file__.startswith(folder)
    gc.freeze()
    gc.set_threshold(100_000)
    failures = (play(seed).failure for seed in likeliest_first(SEEDS, MUTATIONS[name].hint))
    objections = (failure.partition("\n")[0] for failure in failures if failure)
    print(next((each for each in objections if saying in each), ""))


if __name__ == "__main__":
    names = [each for each in MUTATIONS if any(word in each for word in sys.argv[1:] or [""])]
    missed = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, failure in zip(names, pool.map(first_failure, names), strict=True):
            print(f"{name:<59}{failure[:110] or f'NOT CAUGHT in {SEEDS} seeds'}", flush=True)
            missed += not failure
    print(f"{len(names) - missed} of {len(names)} mutations were caught")
    sys.exit(bool(missed))
