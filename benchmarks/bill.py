"""A steady month's bill from counted calls and measured CPU, beside what `cost` estimates."""

import socket

from benchmarks import peers
from benchmarks.fleet import fleet
from benchmarks.rig import Rig, as_usage
from pulsemap.cost import bill
from pulsemap.cost.usage import Usage, per_minute
from pulsemap.index.build import index_of
from tests.support.documents import parsed

ONE, THREE = (), ("a", "b", "c")
# The checks, the targets of each, and whether one of those times out in every round.
FLEETS = ((10, 100, False), (100, 10, False), (1000, 1, False), (100, 10, True))


def documents_of(apps, size, port, hanging_port, with_sinks):
    documents = [
        each for each in fleet(apps, size, port) if with_sinks or each["kind"] != "Service"
    ]
    for each in documents:
        if hanging_port and each["metadata"]["name"].endswith("-0000"):
            each["spec"]["ports"] = {"http": hanging_port}
    return documents


def measure(documents, zones, timing_out):
    with Rig(zones=zones) as rig:
        rig.apply(documents)
        rig.run(40 if timing_out else 61)  # Until every status is steady.
        with rig.measuring() as used:
            rig.run(60)
    counted = {function: as_usage(each) for function, each in used.items()}
    index, probers = index_of(parsed(*documents)), len(zones) or 1
    modelled = per_minute(index, probers, timing_out=timing_out)
    # Loopback answers at once, so a healthy target takes as long as the model assumes.
    waiting = used["probe"]["idle"] if timing_out else modelled["probe"].waiting
    counted["probe"] += Usage(waiting=waiting)
    sinks = len(index.memberships)
    return counted, *(bill.monthly(each, sinks, probers) for each in (counted, modelled))


def report(title, counted, lines, model):
    monitoring = lines.pop(bill.MONITORING)
    total, estimate = sum(lines.values()), sum(model.values()) - monitoring
    print(
        f"  {title}: {total / 1000:.4f} (`cost` says {estimate / 1000:.4f}); "
        f"with monitoring {(total + monitoring) / 1000:.4f}"
    )
    print("    by line:", ", ".join(f"{name} ${each:.1f}" for name, each in lines.items()))
    cpu = (f"{name} {each.cpu / each.invocations * 1000:.1f} ms" for name, each in counted.items())
    print("    CPU of one invocation:", ", ".join(cpu), flush=True)


def main():
    # Nothing accepts its connections, so each request to it waits for the whole timeout.
    with peers.nginx() as target, socket.create_server(("127.0.0.1", 0)) as hanging:
        for apps, size, timing_out in FLEETS:
            hangs = ", of which one times out" if timing_out else ""
            print(f"Dollars a month for each target, at {apps} checks of {size} targets{hangs}")
            runs = [("one zone", ONE, False), ("three zones", THREE, False)]
            if size > 1 and not timing_out:
                runs.append(("one zone, and a service for each check", ONE, True))
            for title, zones, with_sinks in runs:
                ports = target.ports["http"], timing_out and hanging.getsockname()[1]
                documents = documents_of(apps, size, *ports, with_sinks)
                report(title, *measure(documents, zones, timing_out))
