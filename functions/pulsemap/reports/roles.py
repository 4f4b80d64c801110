"""Notices when a sink that is meant for the primary has several servers that claim to be it."""

from collections.abc import Iterator

from pulsemap.model.health import Health
from pulsemap.reports.overview import Overview


def rival_primaries(overview: Overview) -> Iterator[str]:
    checks = overview.index.checks
    keys = {c.check for c in checks if getattr(c.spec.definition, "role", None) == "primary"}
    for sink in (each for _, each in sorted(overview.sinks.items()) if each.spec.requires):
        claiming = {
            ref.name
            for ref, health in overview.health.items()
            for result in (*health.results, *health.advice)
            if result.check in keys
            and result.name in sink.spec.requires
            and result.status is Health.PASSING
            and sink in overview.sinks_of(ref)
        }
        if len(claiming) > 1:
            names = ", ".join(sorted(claiming)[:5])
            yield f"{len(claiming)} members of {sink.ref.title} claim to be primary: {names}"
