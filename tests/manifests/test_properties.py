import json
import re
from contextlib import suppress

import pytest
import yaml
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from pulsemap.manifests.consul.convert import convert
from pulsemap.manifests.problems import BadManifests
from pulsemap.manifests.templates import unfilled
from tests.support.consul import AGENT, CATALOG, LISTING
from tests.support.documents import document, parsed
from tests.support.files import ROOT

reusing_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])

names = st.from_regex(r"[a-z0-9][a-z0-9.-]{0,8}", fullmatch=True)
ports = st.integers(1, 65535)
texts = st.sampled_from(["true", "1.10", "null", "~", "", "a: b", "// c"]) | st.text(max_size=8)
texts = texts.filter(lambda text: not any(unfilled(text)))
durations = st.integers(1000, 100_000).map("{}ms".format)
selectors = st.fixed_dictionaries(
    {"prefixes": st.just(["none!"])}, optional={"names": st.lists(names, max_size=2)}
)
tls = st.fixed_dictionaries({"useTls": st.just(True)}, optional={"tlsSkipVerify": st.booleans()})
definitions = st.one_of(
    st.fixed_dictionaries({"http": st.fixed_dictionaries({"url": st.just("/"), "body": texts})}),
    st.fixed_dictionaries({"tcp": st.fixed_dictionaries({}, optional={"send": texts, "tls": tls})}),
    st.fixed_dictionaries({"udp": st.just({"sendHex": "00"})}),
    st.fixed_dictionaries({"grpc": st.fixed_dictionaries({}, optional={"tls": tls})}),
    st.fixed_dictionaries({"ttl": durations}),
)
entries = st.builds(
    lambda each, pace: {"name": "c", "interval": pace, **each}, definitions, durations
)
targets = st.lists(st.fixed_dictionaries({"host": st.just("::1"), "port": ports}), max_size=2)


def kind(kind, **spec):
    labels = st.dictionaries(texts.filter(lambda key: key != "<<"), texts, max_size=3)
    return st.builds(document, st.just(kind), names, labels, **spec)


documents = st.one_of(
    kind("Workload", address=st.ip_addresses().map(str), ports=st.fixed_dictionaries({"a": ports})),
    kind("Node", address=st.just("a.example"), zone=texts),
    kind("HealthChecks", workloads=selectors, healthChecks=entries.map(lambda each: [each])),
    kind("HealthStatus", owner=names, type=names, status=st.just("warning"), output=texts),
    kind("Plant", secretRef=st.just({"name": "a"}), interval=durations),
    kind("Service", name=st.just("a"), namespaceId=st.just("ns-1"), description=texts),
    kind("ELB", name=st.just("a"), adopt=st.just(True), workloads=selectors),
    kind("TargetGroup", name=st.just("a"), tags=st.dictionaries(names, names, max_size=2)),
    kind("LoadBalancer", httpUpdater=st.just({"url": "http://a"}), port=ports, targets=targets),
)


@pytest.mark.integration
@reusing_files
@given(documents)
def test_load_print_load_is_the_identity(read, declared):
    loaded = parsed(declared)
    printed = [each.document() for each in loaded]
    assert read(json.dumps(printed)).resources == loaded
    assert read(yaml.safe_dump_all(printed)).resources == loaded


def test_it_is_for_foreign_documents_too(read):
    for path in (ROOT / "examples/foreign").iterdir():
        loaded = read(path.read_text(), name=path.name).resources
        assert read([each.document() for each in loaded]).resources == loaded


SCRAPS = [*"{}[]:,=\"'\n#&*!|-", "", "null", "[]", "{}", "[[1]]", "{a: [b]}", "1e999", "é", "${"]


@st.composite
def mutated(draw, originals):
    """Replaces, copies or swaps a few words or signs."""
    pieces = re.findall(r'"[^"\n]*"|[\w./-]+|\W', draw(st.sampled_from(originals)))
    places = st.sampled_from([n for n, piece in enumerate(pieces) if piece.strip()])
    for _ in range(draw(st.integers(1, 3))):
        pieces[draw(places)] = draw(st.sampled_from(SCRAPS) | places.map(pieces.__getitem__))
    return "".join(pieces)


@pytest.mark.integration
@settings(reusing_files, max_examples=400)
@given(mutated([path.read_text() for path in sorted((ROOT / "examples").rglob("*.*"))]))
def test_a_mutated_manifest_loads_or_is_refused(read, text):
    try:
        loaded = read(text).resources
    except BadManifests as error:
        assert all(each.file == "m.yaml" and each.line for each in error.problems)  # noqa: PT017
    else:
        assert read([each.document() for each in loaded]).resources == loaded


DEFINITIONS = [AGENT, json.dumps(CATALOG), json.dumps(LISTING)]


@pytest.mark.integration
@settings(reusing_files, max_examples=400)
@given(mutated(DEFINITIONS))
@example(DEFINITIONS[0])
@example(DEFINITIONS[1])
@example(DEFINITIONS[2])
def test_a_mutated_definition_is_refused_or_imports_as_valid_manifests(read, tmp_path, text):
    (tmp_path / "in").write_text(text)
    manifests = []
    with suppress(BadManifests):
        manifests, _ = convert(["in"], ["10.0.0.9"])
    assert manifests or text not in DEFINITIONS
    assert len(read(manifests).resources) == len(manifests)
