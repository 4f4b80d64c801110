"""A rig that can run each function in a process of its own, to learn its memory and its time."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

from benchmarks.rig import Rig, as_usage
from benchmarks.scripted import Scripted
from pulsemap import wiring
from pulsemap.cost import bill
from pulsemap.cost.usage import Usage


def modelled(function, cpu=0, calls=0):
    """Returns the seconds that this work takes on Lambda, if no calls overlap."""
    return bill.seconds(function, Usage(cpu=cpu, calls=calls))


class ApartRig(Rig):
    """An invocation runs apart if `apart` says so. Any other is answered without botocore.

    An error in a function is counted in `errors`, so that the other figures are still measured.
    """

    def __init__(self):
        self.verdicts = Scripted()
        super().__init__(self.verdicts, direct=True)
        self.apart = lambda function, event: False
        self.peaks, self.longest, self.errors, self._processes = {}, Counter(), Counter(), {}

    def __exit__(self, *_):
        for process in self._processes.values():
            process.kill()
            process.communicate()
        super().__exit__()

    def complain(self, error):
        self.errors[error[:200]] += 1

    def invoke(self, function, event, **changes):
        """Returns None if the handler raised an error."""
        if self.apart(function, event):
            return self._invoke_apart(function, event)
        try:
            return super().invoke(function, event, **changes)
        except Exception as error:
            return self.complain(f"{function}: {error!r}")

    def _invoke_apart(self, function, event):
        process, counts = self._process(function), self.cloud.counts.copy()
        print(json.dumps({"event": event, "now": self.cloud.now}), file=process.stdin, flush=True)
        reply = json.loads(process.stdout.readline())
        used = self.cloud.counts - counts + Counter(invocations=1, cpu=reply["cpu"])
        self.meters[function] += used
        self.peaks[function] = reply["megabytes"]
        self.longest[function] = max(self.longest[function], bill.seconds(function, as_usage(used)))
        for error in reply["errors"]:
            self.complain(f"{function}: {error}")
        return reply["answer"]

    def _process(self, function):
        if function not in self._processes:
            costs = map(str, (modelled(function, cpu=1), modelled(function, calls=1)))
            self._processes[function] = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.worker", function, *costs],
                cwd=Path(__file__).parent.parent,
                env=self.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        return self._processes[function]

    def run_until(self, done, patience):
        """Lets at most `patience` seconds pass, and returns whether `done` came to hold."""
        deadline = self.cloud.now + patience
        while not done() and self.cloud.now < deadline:
            self.run(1)
        return done()

    def describe(self, function):
        return (
            f"{self.peaks[function]:.0f} MB at its peak; its longest invocation is modelled at "
            f"{self.longest[function]:.1f}s of {wiring.FUNCTIONS[function].timeout}s"
        )

    def print_errors(self):
        """Prints the commonest errors since the last call."""
        for error, times in self.errors.most_common(3):
            print(f"    ERROR ({times:,} of {self.errors.total():,}) {error}")
        self.errors.clear()
