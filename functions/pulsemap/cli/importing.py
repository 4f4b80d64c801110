"""The `import` command, which converts other systems' files to manifests."""

from typing import Annotated

import yaml
from typer import Argument, Exit, Option, Typer

from pulsemap.cli import output
from pulsemap.cli.options import BadUsage, Json
from pulsemap.manifests.consul.convert import convert
from pulsemap.model.fields import is_host

app = Typer(help="Convert another system's files to manifests.", no_args_is_help=True)


@app.command()
def consul(
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="JSON or HCL files, folders, or - for stdin.")
    ],
    address: Annotated[
        list[str] | None,
        Option(help="The host that the agent runs on. Repeat it for hosts that share the files."),
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="Exit 1 if a check or a workload was left out.")
    ] = False,
    json: Json = False,
) -> None:
    """Print Consul's services and checks as manifests. A report on each goes to stderr."""
    addresses = list(dict.fromkeys(address or ()))
    for host in addresses:
        if not is_host(host):
            raise BadUsage(f"--address: {host!r} is not an IP address or a host name.")
    manifests, report = convert(paths, addresses)
    if json:
        output.print_json(manifests)
    else:
        print(yaml.dump_all(manifests, Dumper=_Tidy, sort_keys=False, width=100), end="")
    for _, line in report.checks:
        output.warn(str(line))
    for notice in sorted({*report.notices, *report.omissions}):
        output.warn(f"notice: {notice}")
    output.warn(f"{output.count(len(report.checks), 'check')}: {report.tally}")
    if strict and not (manifests and report.complete):
        raise Exit(1)


class _Tidy(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)
