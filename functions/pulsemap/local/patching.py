"""Replaces moto's methods for as long as the embedded AWS runs."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partialmethod
from typing import Any
from unittest.mock import patch

from moto.core.exceptions import ServiceException

from pulsemap.context import Clock

# A patch replaces one of moto's methods, and gets the original as its first argument.
Patch = Callable[..., Any]
_patches: list[tuple[type, str, Patch]] = []
_ticks: list[Callable[[], None]] = []


@dataclass
class Pace:
    """The clock and the timing state that the patches share."""

    clock: Clock
    warm_up: float  # Seconds from a registration until the balancer's own check passes.
    # For each rate limit, the calls that it has left, and when they were counted.
    buckets: dict[tuple[type, str, str, str], tuple[float, float]] = field(default_factory=dict)
    ticks: list[Callable[[], None]] = field(default_factory=list)  # The pump calls them.

    def is_warm(self, registered_at: float) -> bool:
        return self.clock() >= registered_at + self.warm_up


pace = Pace(time.time, 0)  # `patched` resets it for each embedded AWS.


def patches(owner: type, *names: str) -> Callable[[Patch], Patch]:
    """Registers a function to replace or add these methods of `owner`, by default its namesake."""

    def register(replacement: Patch) -> Patch:
        _patches.extend((owner, name, replacement) for name in names or [replacement.__name__])
        return replacement

    return register


def ticks(tick: Callable[[], None]) -> Callable[[], None]:
    """Registers a function that does what AWS would have done by now. `pace.ticks` has them all."""
    _ticks.append(tick)
    return tick


def aws_error(code: str, message: str) -> Exception:
    return ServiceException(code, message)


@contextmanager
def patched(clock: Clock, warm_up: float) -> Iterator[None]:
    pace.clock, pace.warm_up, pace.buckets, pace.ticks = clock, warm_up, {}, [*_ticks]
    with ExitStack() as undo:
        for owner, name, replacement in _patches:
            method = partialmethod(_call, replacement, getattr(owner, name, None))
            undo.enter_context(patch.object(owner, name, method, create=True))
        undo.enter_context(warnings.catch_warnings())
        # botocore's models have no shape for a throttling error, and moto warns about that.
        warnings.filterwarnings("ignore", ".* does not match an error shape")
        by_address = {"network-interface.addresses.private-ip-address": "private_ip"}
        undo.enter_context(patch.dict("moto.ec2.utils.filter_dict_attribute_mapping", by_address))
        # Delays and visibility timeouts follow the clock that was passed in.
        undo.enter_context(patch("moto.sqs.models.unix_time_millis", lambda: clock() * 1000))
        undo.enter_context(patch("moto.sqs.models.unix_time", lambda *when: clock()))
        yield


def _call(self: object, replacement: Patch, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return replacement(original, self, *args, **kwargs)
