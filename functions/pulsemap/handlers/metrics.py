"""Every metric that the functions emit."""

from enum import StrEnum

NAMESPACE = "pulsemap"


class Metric(StrEnum):
    # probe, stream, sync and sweep: a failure that Lambda does not count as an error
    FAILURES = "Failures"
    # dispatch
    ROUNDS_QUEUED = "RoundsQueued"
    # probe
    PROBES = "Probes"
    PROBER_ERRORS = "ProberErrors"
    PROBE_LATENCY = "ProbeLatency"
    LATE_ROUNDS = "LateRounds"
    TRANSITIONS = "Transitions"
    # probe, with the dimension Zone, and only when they are not zero
    OUTVOTED = "Outvoted"
    ZONE_SILENT = "ZoneSilent"
    # sync, with the dimension Sink
    PASSING = "Passing"
    WARNING = "Warning"
    CRITICAL = "Critical"
    PENDING = "Pending"
    # sync: HELD with and without that dimension, and the others without
    HELD = "Held"
    FAILED_OPEN = "FailedOpen"
    UNDER_FLOOR = "UnderFloor"
    TWO_PRIMARIES = "TwoPrimaries"  # Only when it is not zero.
    OUT_OF_SYNC = "OutOfSync"
    SINK_CHANGES = "SinkChanges"
    SINK_REFUSALS = "SinkRefusals"
    # sweep
    STALE_CHECKS = "StaleChecks"
    PROBE_SILENCE = "ProbeSilence"
    PLANTS_DOWN = "PlantsDown"
    PLANTS_DEGRADED = "PlantsDegraded"
    WORKLOADS = "Workloads"

    @property
    def unit(self) -> str:
        units = {Metric.PROBE_LATENCY: "Milliseconds", Metric.PROBE_SILENCE: "Seconds"}
        return units.get(self, "Count")
