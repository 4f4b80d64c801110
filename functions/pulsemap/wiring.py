"""What the functions, the CDK construct and the embedded AWS must agree on."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Self


class Part(StrEnum):
    """The table's partition keys. They divide it by writer, so IAM can limit each writer."""

    SPEC = "spec"
    APPLY = "apply"
    APPLY_COPY = "apply-copy"
    PUSHED = "pushed"
    REAPED = "reaped"
    KEPT = "kept"
    STATUS = "status"
    HEARTBEAT = "heartbeat"
    CURSOR = "horizon"
    CHECK_SHARD = "roster"
    CHECK_GROUP = "group"
    MEMBERSHIP = "selection"
    SINKS_BY_OWNER = "routes"
    SELECTORS = "selectors"
    LAP = "lap"
    SINK = "sink"
    DISCOVERY = "discovery"
    CHECK_PAGE = "roster-page"
    MEMBERSHIP_PAGE = "selection-page"
    SINK_PAGE = "sink-page"
    BOOKMARK = "bookmark"
    OVERRIDE = "override"
    RECHECK = "recheck"
    TURN = "turn"
    HISTORY = "history"
    TIMELINE = "timeline"
    PLAN = "plan"
    UPTIME = "uptime"
    EPOCH = "epoch"
    PULSE = "pulse"
    OUTBOX = "outbox"


# The partitions whose changes invoke the `stream` function.
WAKE_THE_STREAM = (
    Part.SPEC,
    Part.APPLY,
    Part.PUSHED,
    Part.REAPED,
    Part.STATUS,
    Part.OVERRIDE,
    Part.RECHECK,
    Part.LAP,
)
EXPIRY = "expires"  # The table's TTL attribute.
EVENT_SOURCE = "pulsemap"

# Seconds. `probe` outlasts the longest timeout that a check may have.
TIMEOUTS = {
    "dispatch": 30,
    "probe": 150,
    "stream": 120,
    "sync": 60,
    "updater": 60,
    "discover": 120,
    "sweep": 120,
    "deploy": 900,
    "api": 20,
    "page": 60,
}
# Megabytes. The share of a CPU grows with it. docs/performance.md has the measurements.
MEMORY = dict.fromkeys(TIMEOUTS, 512) | {
    "dispatch": 256,
    "stream": 1769,
    "sweep": 1024,
    "sync": 1024,
    "discover": 1024,
    "page": 1769,
}
# Messages per invocation. A hanging HTTP updater or a long listing would hold up a batch.
BATCHES = {"probe": 10, "dispatch": 10, "sync": 10, "updater": 1, "discover": 1}
STREAM_BATCH = 1000
DELIVERIES = 3  # Of one message or stream batch, before it becomes a dead letter.
MOST_ZONES = 3

MANIFESTS_RESOURCE = "Custom::PulsemapManifests"
SAFEGUARD_RESOURCE = "Custom::PulsemapSafeguard"

# The command line finds the table by the stack's outputs.
TABLE_OUTPUT = "PulsemapTable"
DOCUMENT_OUTPUT = "PulsemapSsmDocument"
SCHEDULES_OUTPUT = "PulsemapScheduleGroup"
QUEUES_OUTPUT = "PulsemapQueues"
SYNC_OUTPUTS = {"sync": "PulsemapSyncFunction", "updater": "PulsemapUpdaterFunction"}
API_OUTPUT = "PulsemapApiUrl"
TOPIC_OUTPUT = "PulsemapNotificationTopic"
VPC_OUTPUT = "PulsemapVpc"
ZONES_OUTPUT = "PulsemapZones"
CONCURRENCY_OUTPUT = "PulsemapProbeConcurrency"
EMBEDDED_OUTPUT = "PulsemapEmbedded"


def visibility_timeout(function: str) -> int:
    """Returns a queue's timeout. It is short, as a sink's next message waits for a failed one."""
    return TIMEOUTS[function] + 10


def concurrency(needed: int, given: int | None = None) -> dict[str, int]:
    """Returns the most invocations that each queue makes at once. Each zone has the probers' own.

    `needed` is how many rounds the checks can have running at once, and `given` is the user's limit
    on probers. The default leaves room for extra rounds, and for checks that are applied later.
    """
    half = (given or 0) // 2
    probers = given or min(max(2 * needed, 20), 1000)
    # Two listings, each making one call at a time, keep within the rates of EC2 and ECS.
    fixed = {"dispatch": 2, "discover": 2}
    return {"probe": probers, "sync": max(half, 3), "updater": max(half, 2), **fixed}


@dataclass(frozen=True)
class Settings:
    """A function's environment: each field is PULSEMAP_<FIELD>. Unused fields are left unset."""

    stack: str = "Pulsemap"
    table: str = ""
    rounds_queue: str = ""  # With several zones, their queues in order, separated by commas.
    zones: str = ""  # The probers' zones, separated by commas. Empty if there is only one prober.
    zone: str = ""  # The zone of this prober.
    sync_queue: str = ""
    updater_queue: str = ""
    discover_queue: str = ""
    waves_queue: str = ""
    schedule_group: str = ""
    dispatch_arn: str = ""
    scheduler_role_arn: str = ""
    allowed_cidrs: str = ""
    vpc_id: str = ""
    ssm_document: str = ""
    topic_arn: str = ""

    @property
    def zone_names(self) -> tuple[str, ...]:
        """The probers' zones. The only prober of a stack has the zone ""."""
        return tuple(self.zones.split(","))

    @property
    def rounds_queues(self) -> dict[str, str]:
        return dict(zip(self.zone_names, self.rounds_queue.split(","), strict=True))

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        names = {field.name: variable(field.name) for field in fields(cls)}
        return cls(**{name: environment[key] for name, key in names.items() if key in environment})


def variable(field: str) -> str:
    return f"PULSEMAP_{field.upper()}"
