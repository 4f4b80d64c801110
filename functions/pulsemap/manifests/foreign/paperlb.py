"""Translates PaperLB's LoadBalancer, and the LoadBalancerConfig that gives it defaults."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationError

from pulsemap.manifests.document import Document, Loaded, by_name
from pulsemap.manifests.located import Map, copied, is_true
from pulsemap.manifests.spelling import respell
from pulsemap.model.base import Invalid, Model
from pulsemap.model.explain import explain
from pulsemap.model.fields import Address, Port
from pulsemap.model.kinds.updater import HttpUpdater

_Url = Annotated[str, Field(min_length=1), AfterValidator(lambda url: HttpUpdater(url=url).url)]


class _PortRange(Model):
    low: Port
    high: Port


class _Config(Model):
    default: bool = False
    http_updater_url: _Url
    host: Address | None = None
    port_range: _PortRange | None = None


def config(document: Document, loaded: Loaded) -> Iterator[Document]:
    if _settings_of(document):
        document.notice(0, "it only gives LoadBalancers the settings that they lack")
    yield from ()


def balancer(document: Document, loaded: Loaded) -> Iterator[Document]:
    """Fills in a LoadBalancer, PaperLB's or pulsemap's own, from its LoadBalancerConfig."""
    spec = document.data.child("spec")
    source = _config_of(document, spec, loaded)
    if source and (settings := _settings_of(source)):
        if not spec.spelling("httpUpdater"):
            spec.put("httpUpdater", Map(url=settings.http_updater_url))
        if settings.host and not spec.spelling("host"):
            spec.put("host", settings.host)
        if settings.port_range and not spec.spelling("port"):
            _choose_port(document, spec, settings.port_range, loaded)
    yield document.becoming("LoadBalancer", document.metadata, spec)


def _settings_of(document: Document) -> _Config | None:
    try:
        return _Config.model_validate(respell(copied(document.data.child("spec")), _Config))
    except ValidationError as errors:
        for error in explain(errors, _Config):
            document.reject(Invalid(error.cause, error.hint, ("spec", *error.at)))
        return None


def _config_of(document: Document, spec: Map, loaded: Loaded) -> Document | None:
    needed = not (spec.spelling("httpUpdater") and spec.spelling("port"))
    name = spec.text("configName")
    having = partial(loaded.having, ["LoadBalancerConfig"], _by_config_name)
    found = having((document.namespace, name)) or having(name)
    wanted = f"LoadBalancerConfig {name}" if name else "default LoadBalancerConfig"
    if needed and len(found) > 1:
        document.refuse(spec.line_of("configName"), f"there is more than one {wanted}", "Keep one.")
    elif needed and name and not found:
        hint = "Load its file too, or give httpUpdater.url and port."
        document.refuse(spec.line_of("configName"), f"there is no {wanted}", hint)
    return found[0] if len(found) == 1 and (name or needed) else None


def _by_config_name(config: Document) -> Iterator[Hashable]:
    """Indexes a config by its name, and a default config also by the empty name."""
    if config.name:
        yield from by_name(config)
    if is_true(config.data.child("spec").find("default")):
        yield from ("", (config.namespace, ""))


def _taken_ports(documents: Sequence[Document]) -> set[str]:
    return {str(e.data.child("spec").find("port")) for e in documents if e.kind == "LoadBalancer"}


def _untried_ports(documents: Sequence[Document], low: int, high: int) -> Iterator[int]:
    return iter(range(low, high + 1))


def _choose_port(document: Document, spec: Map, ports: _PortRange, loaded: Loaded) -> None:
    taken, untried = loaded.once(_taken_ports), loaded.once(_untried_ports, ports.low, ports.high)
    port = next((each for each in untried if str(each) not in taken), None)
    if port is None:
        cause = f"no port from {ports.low} to {ports.high} is free"
        document.refuse(spec.line, cause, "Give it a port, or widen portRange.")
    else:
        spec.put("port", str(port))
        taken.add(str(port))
        hint = f"Write port: {port}, or it may move when LoadBalancers come and go."
        document.notice(spec.line, f"it gets {port}, the first free port of the range", hint)
