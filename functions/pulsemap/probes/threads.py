"""Thread pools for blocking calls, one for each service, so that a silent service delays no other.

The loop's own few threads stay free for the table and for the checks that need nothing from AWS.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Threads:
    def __init__(self, name: str, most: int) -> None:
        self._pool = ThreadPoolExecutor(most, thread_name_prefix=name)

    def run(self, call: Callable[[*Arguments], T], *arguments: *Arguments) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._pool, call, *arguments)


RESOLVER = Threads("resolve", 64)
# Each SSM or EKS check has a round of its own, so these pools have a thread per round of a batch.
SECRETS = Threads("secrets", 16)
EKS = Threads("eks", 16)
SSM = Threads("ssm", 16)
BODIES = Threads("bodies", 2)  # Testing a body is CPU-bound, so more threads would not help.
