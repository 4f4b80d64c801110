"""A new type of sink, check or source cannot be half added, and slows no other function."""

import inspect
import pkgutil
import re
import subprocess
import sys
from importlib import import_module

import pytest

from pulsemap.cost.usage import PROBES
from pulsemap.manifests.app import AppSink
from pulsemap.model import definitions, kinds
from pulsemap.model.definitions.base import Definition
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.kinds.discovery import DiscoverySpec, SourceSpec
from pulsemap.model.kinds.plant import PlantCheck
from pulsemap.model.kinds.registry import SINKS
from pulsemap.model.kinds.sink import Sink
from pulsemap.probes.engine import PROBERS
from pulsemap.sinks.types import ADAPTERS
from pulsemap.sources.types import SOURCES
from tests.simulation import sinks as simulated
from tests.support.files import ROOT

PROTOCOLS = {"dns", "greenlet", "pg8000", "pymysql", "re2"}


def defined(base, *packages):
    """Returns the classes in these packages that extend `base`, whether or not a table has them."""
    modules = (
        import_module(each.name)
        for package in packages
        for each in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    )
    classes = {
        each for module in modules for _, each in inspect.getmembers(module, inspect.isclass)
    }
    return {each for each in classes if issubclass(each, base) and each is not base}


def test_every_sink_is_a_kind_with_a_whole_adapter_and_a_section_in_the_docs():
    assert defined(Sink, kinds) == set(SINKS.values())
    assert ADAPTERS.keys() == SINKS.keys()
    assert not any(map(inspect.isabstract, (*SINKS.values(), *ADAPTERS.values())))
    docs = (ROOT / "docs/manifests.md").read_text()
    assert [kind for kind in SINKS if f"### {kind}\n" not in docs] == []


@pytest.mark.e2e
def test_every_sink_has_its_place_in_the_stack():
    from pulsemap_cdk.sink_types import SINK_TYPES

    assert SINK_TYPES.keys() == SINKS.keys()


def test_every_sink_can_be_part_of_an_app():
    assert {kind for kind, _ in AppSink.KINDS.values()} == SINKS.keys()
    assert AppSink.KINDS.keys() == AppSink.model_fields.keys()


def test_every_source_is_a_field_with_a_whole_lister_and_an_example():
    fields = [DiscoverySpec.model_fields[each] for each in DiscoverySpec.SOURCES]
    assert {each.annotation for each in fields} == {e | None for e in defined(SourceSpec, kinds)}
    assert {each.alias for each in fields} == SOURCES.keys()
    assert not any(inspect.isabstract(pkgutil.resolve_name(each)) for each in SOURCES.values())
    examples = "".join(each.read_text() for each in (ROOT / "examples/discovery").iterdir())
    assert [each for each in SOURCES if f"{each}: {{" not in examples] == []


def test_every_definition_is_a_field_with_a_prober_and_a_cost():
    types = {each.TYPE for each in defined(Definition, definitions, kinds) if hasattr(each, "TYPE")}
    fields = {PlantCheck.model_fields[each].alias for each in HealthCheck.definitions()}
    assert types - {"kubernetes"} == fields - {"ttl"}
    assert types == PROBERS.keys() == PROBES.keys() - {"ttl"}
    assert all(callable(import_module(each).probe_all) for each in PROBERS.values())


def test_the_simulation_has_every_sink():
    assert {each.kind for each in simulated.KINDS} == SINKS.keys()


@pytest.mark.parametrize(
    ("function", "unwanted"),
    [
        ("dispatch", {"asyncio", "pulsemap.probes.engine", "pulsemap.model.kinds.registry"}),
        ("probe", {"h2", "httptools", "yaml", "pulsemap.model.kinds.registry", *PROTOCOLS}),
        *((each, {"uvloop"}) for each in ("stream", "index", "sync", "sweep")),
        *((each, {"uvloop"}) for each in ("api", "deploy", "discover")),
    ],
)
@pytest.mark.integration
def test_a_function_imports_only_what_it_runs(function, unwanted):
    script = f"import sys, pulsemap.handlers.{function}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert f"pulsemap.handlers.{function}" in imported
    assert unwanted.isdisjoint(imported)


def test_mypy_reads_every_service_of_the_cdk_that_is_imported():
    sources = " ".join(each.read_text() for each in (ROOT / "infra").rglob("*.py"))
    services = set(re.findall(r"from aws_cdk(?: import |\.)(aws_\w+)", sources))
    listed = set(re.findall(r'"aws_cdk\.(aws_\w+)"', (ROOT / "pyproject.toml").read_text()))
    assert set() < services <= listed
