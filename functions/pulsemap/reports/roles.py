"""Notices when a sink that is meant for the primary has several servers that claim to be it."""

from collections.abc import Iterator

from pulsemap.model.health import Health
from pulsemap.reports.overview import Overview


def rival_primaries(overview: Overview) -> Iterator[str]:
    shards = overview.index.checks
    checks = {s.check for s in shards if getattr(s.spec.definition, "role", None) == "primary"}
    for sink in (each for _, each in sorted(overview.sinks.items()) if each.spec.requires):
        claiming = {
            ref.name
            for ref, health in overview.health.items()
            for each in (*health.results, *health.advice)
            if each.check in checks
            and each.name in sink.spec.requires
            and each.status is Health.PASSING
            and sink in overview.sinks_of(ref)
        }
        if len(claiming) > 1:
            names = ", ".join(sorted(claiming)[:5])
            yield f"{len(claiming)} members of {sink.ref.title} claim to be primary: {names}"
