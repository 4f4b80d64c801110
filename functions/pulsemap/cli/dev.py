"""The `dev` command, which runs the real handlers on the embedded AWS until stopped."""

import errno
import resource
import signal
import time
from contextlib import ExitStack, suppress
from typing import Annotated

from typer import Option

from pulsemap.cli import output
from pulsemap.cli.narrator import Narrator
from pulsemap.cli.options import Failed, Files, Zones, duration, load_files, zone_names
from pulsemap.local.isolation import REGION, sealed_environment
from pulsemap.model.fields import join_address

Port = Annotated[int, Option(min=0, max=65535, help="The AWS endpoint's port; 0 picks one.")]
WarmUp = Annotated[
    str, Option(metavar="DURATION", help="How long the load balancers take to use a new target.")
]
FleetSize = Annotated[
    int | None,
    Option(
        min=1,
        max=50,
        metavar="N",
        help="Create what the manifests name, with N small web servers for each source.",
    ),
]


def dev(
    files: Files,
    fleet: FleetSize = None,
    port: Port = 4566,
    warm_up: WarmUp = "0s",
    zones: Zones = None,
) -> None:
    """Run the real handlers on an embedded AWS, until Ctrl-C."""
    seconds = 0 if warm_up.rstrip("hms") == "0" else duration("--warm-up", warm_up)
    names = zone_names(zones)
    resources = load_files(files).resources
    _allow_descriptors()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), sealed_environment(), ExitStack() as undo:
        from pulsemap.local.embedded import embedded_aws  # moto takes seconds to import.
        from pulsemap.local.fleet import CannotListen

        try:
            stack = embedded_aws(port, log=Narrator(), warm_up=seconds, zones=names)
            local = undo.enter_context(stack)
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
            raise Failed(f"port {port} is not free. Choose another with --port.") from None
        try:
            servers, created = local.start_fleet(resources, fleet) if fleet else (None, [])
        except CannotListen as error:
            raise Failed(str(error)) from None
        local.apply(resources)
        endpoint = local.server.endpoint
        output.say(f"ready: {output.count(len(resources), 'resource')} on {endpoint}")
        output.say(
            f"  export AWS_ENDPOINT_URL={endpoint} AWS_DEFAULT_REGION={REGION} "
            "AWS_ACCESS_KEY_ID=dev AWS_SECRET_ACCESS_KEY=dev",
            style="dim",
        )
        api = f"{endpoint}/v1/"
        output.say(f"  The API is at {api}, and takes unsigned requests.", style="dim")
        if names:
            output.say(f"  Probers run in the zones {', '.join(names)}.", style="dim")
        if servers:
            output.say(f"  Created {', '.join(created) or 'nothing'}.", style="dim")
            for address, ports in [*servers.servers.items()][:1]:
                fail = f"curl -X POST http://{join_address(address, min(ports))}/fail"
                output.say(f"  To break a server: {fail} (and /recover)", style="dim")
        with local.running():
            # Any thread may receive Ctrl-C, but Python acts on it only when the main one wakes.
            while True:
                time.sleep(0.1)
    output.say("stopped")


def _allow_descriptors() -> None:
    """Raises the limit. Lambda gives each prober 1,024, and here all probers are one process."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10_240)), hard))
