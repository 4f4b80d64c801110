"""The commands of a pipeline that runs from git."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

from tests.support.cloud import NAME, web_checks
from tests.support.documents import app, checks, document, sinks, workload
from tests.support.files import ROOT

GIT = "--set", "git", "--prune"
NODE = document("Node", "host", address="10.0.0.1")
FOREIGN = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}}


def shop(cloud, name="web", **record):
    sink = {"hostedZoneId": cloud.zone, "name": NAME, **record}
    find = {"ec2": {"tags": {"Role": "web"}}, "ports": {"http": cloud.port}}
    ready = web_checks()["spec"]["healthChecks"]
    return document("App", name, discovery=find, healthChecks=ready, sinks=[{"recordSet": sink}])


def test_an_app_is_added_renamed_and_removed_from_git(pulsemap, world, cloud):
    ids = cloud.launch(2)
    diff = pulsemap("diff", *GIT, shop(cloud))
    assert (diff.code, "RecordSet web created" in diff.out) == (1, True)
    assert f"RecordSet web register {ids[0]}" in diff.words
    assert pulsemap("apply", *GIT, "--wait", shop(cloud)).code == 0
    assert cloud.values() == cloud.at(*ids)
    same = pulsemap("diff", *GIT, shop(cloud))
    assert (same.code, same.out) == (0, "Nothing would change.\n")

    before = len(world.sink_writes())
    assert "No traffic would move" in pulsemap("diff", *GIT, shop(cloud, "shop")).out
    assert "RecordSet web deleted" in pulsemap("apply", *GIT, shop(cloud, "shop")).out
    world.skip(minutes=3)
    assert (len(world.sink_writes()), cloud.values()) == (before, cloud.at(*ids))

    assert "RecordSet shop delete - pulsemap created it" in pulsemap("diff", *GIT, NODE).words
    pulsemap("apply", *GIT, NODE)
    world.skip(minutes=4)
    assert (cloud.record(), world.table.specs.list_keys()) == (None, ["Node//host"])


def test_60_apps_and_then_a_61st_are_applied_to_a_stack_that_creates_nothing(pulsemap, world):
    del world.local.server.outputs["PulsemapEmbedded"]
    assert pulsemap("apply", *GIT, *map(app, range(60))).code == 0
    steps = pulsemap("apply", *GIT, "--json", *map(app, range(61))).json
    assert [each["name"] for each in steps if each["result"] != "unchanged"] == ["app-60"] * 4
    refused = pulsemap("apply", document("TargetGroup", "new"))
    assert (refused.code, "only a deploy can create it" in refused.err) == (2, True)


def test_apply_accepts_orphan_and_the_sink_is_then_kept(pulsemap, site):
    assert pulsemap("apply", *sinks(deletionPolicy="Orphan")).code == 0
    assert pulsemap("delete", "targetgroup", "web").code == 0
    site.settle()
    assert site.serving() == ["web-1", "web-2", "web-3", "web-4"]


def test_a_prune_on_the_embedded_aws_deletes_what_it_created(pulsemap, world):
    pulsemap("apply", *GIT, workload("web-1", 80), *sinks())
    world.settle()
    assert pulsemap("apply", *GIT, NODE).code == 0
    world.settle()
    assert world.aws.elbv2.describe_target_groups()["TargetGroups"] == []
    assert world.aws.cloudmap.list_namespaces()["Namespaces"] == []


def test_a_dry_run_of_delete_shows_the_traffic_and_changes_nothing(pulsemap, site):
    site.servers["web-2"].stop()
    site.run(11)
    before = site.view()
    assert "ELB web put back web-2" in pulsemap("delete", "healthchecks", "web", "--dry-run").words
    assert "ELB web deregister web-1" in pulsemap("delete", "workload", "web-1", "--dry-run").words
    assert "ELB web delete -" in pulsemap("delete", "elb", "web", "--dry-run").words
    site.run(11)
    assert site.view() == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["apply", "--prune", NODE], "Add --set NAME"),
        (["apply", "--set", "", "--prune", NODE], "is not a name"),
        (["apply", *GIT, "-f", "empty.yaml"], "hold no manifests"),
        (["apply", *GIT, FOREIGN], "the whole set would be pruned"),
        (["diff", "--stack", "Other", NODE], "there is no stack"),
        (["diff", document("Node", "a")], "this is required"),
        (["delete", "app", "shop"], "an App is shorthand"),
    ],
)
def test_what_cannot_be_meant_exits_2_and_changes_nothing(pulsemap, world, arguments, words):
    pulsemap("apply", *GIT, NODE)
    Path("empty.yaml").write_text("# Nothing\n")
    result = pulsemap(*arguments)
    assert (result.code, words in result.err) == (2, True)
    assert world.table.specs.list_keys() == ["Node//host"]


@pytest.mark.parametrize("odd", [checks(), FOREIGN])
def test_strict_validation_fails_on_a_notice(pulsemap, odd):
    assert pulsemap("validate", "--strict", NODE).code == 0
    assert (
        pulsemap("validate", NODE, odd).code,
        pulsemap("validate", "--strict", NODE, odd).code,
    ) == (0, 1)


def test_an_export_hides_keys_and_only_their_own_stack_can_fill_them_in(pulsemap, world):
    world.aws.secretsmanager.create_secret(Name="api", SecretString="hunter2")
    header = {"X-Key": "hunter2", "Host": "shop", "Authorization": {"secretRef": {"name": "api"}}}
    pulsemap("apply", checks(http={"url": "/up?key=hunter2", "header": header}))
    export = pulsemap("export")
    assert "hunter2" not in export.out + export.err + pulsemap("export", "--json").out
    exported = yaml.safe_load(export.out)
    (check,) = exported["spec"]["healthChecks"]
    assert check["http"] == {"url": "/up?...", "header": header | {"X-Key": "..."}}

    check["interval"], check["http"]["url"] = "20s", "/ready?..."
    assert pulsemap("apply", exported).code == 0
    (stored,) = world.table.specs.get("HealthChecks/default/web").resource.spec.health_checks
    assert (stored.http.url, stored.http.header["X-Key"]) == ("/ready?key=hunter2", "hunter2")
    check["name"] = "other"
    refused = pulsemap("apply", exported)
    assert (refused.code, "an export has hidden this value" in refused.err) == (2, True)


def test_the_documented_pipeline_runs_with_the_documented_rights(
    pulsemap, world, cloud, monkeypatch
):
    from pulsemap.aws import Aws

    page, made, create = (ROOT / "docs/git.md").read_text(), [], Aws.create_client

    def watched(self, *given, **options):
        client = create(self, *given, **options)
        if self is not world.aws:
            client.meta.events.register(
                "before-parameter-build", lambda model, **_: made.append(model.name)
            )
        return client

    monkeypatch.setattr(Aws, "create_client", watched)
    cloud.launch(2)
    Path("apps").mkdir()
    Path("apps/shop.yaml").write_text(yaml.safe_dump(shop(cloud)))
    commands = re.findall(r"(?m)^ +(?:- run: )?pulsemap ((?:validate|diff|apply) [^|>\n]*)", page)
    results = []
    for command in commands:
        made.clear()
        results.append((command.split()[0], pulsemap(*shlex.split(command)).code))
        row = re.search(rf"(?m)^\| `{command.split()[0]}` \|.*", page)[0]
        assert {e for e in made if not re.search(rf"\b{e}\b", row)} <= {"GetCallerIdentity"}
    assert results == [("validate", 0), ("diff", 1), ("apply", 0)]
