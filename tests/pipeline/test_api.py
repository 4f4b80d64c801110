import json

import pytest

from pulsemap.handlers.api import openapi
from tests.support.cloudformation import deploy_manifests
from tests.support.documents import checks, sinks, workload
from tests.support.files import ROOT

WEB_5 = "default/workloads/web-5"
BODY = {"address": "127.0.0.1", "ports": {"http": 1}, "instanceId": "i-00000000000000005"}


def test_from_registration_to_removal(site):
    body = BODY | {"ports": {"http": site.start("web-5")}, "labels": {"v": "1"}}
    assert site.api("PUT", WEB_5, body) == (201, {"result": "created"})
    assert site.api("PUT", WEB_5, body) == (200, {"result": "unchanged"})
    assert site.api("GET", WEB_5)[1]["status"]["health"] == "HEALTH_ANY"
    site.settle()
    assert "web-5" in site.serving()

    pushed = {"status": "critical", "output": "queue full"}
    assert site.api("PUT", f"{WEB_5}/statuses/app%3Aready", pushed) == (200, {"result": "pushed"})
    site.settle()
    code, described = site.api("GET", WEB_5)
    assert (code, described["metadata"]["labels"]) == (200, {"v": "1"})
    assert described["status"].items() <= site.status("Workload", "web-5").items()
    assert {each["why"] for each in described["status"]["sinks"]} == {"app:ready: queue full"}

    assert [site.api("DELETE", f"{WEB_5}/statuses/app:ready")[0] for _ in "12"] == [200, 404]
    site.settle()
    assert "web-5" in site.serving()

    assert site.api("DELETE", WEB_5) == (200, {"result": "deleted"})
    site.settle()
    assert (site.api("GET", WEB_5)[0], site.table.pushed.values()) == (404, [])
    assert {each.by for each in site.history("web-5")} == {
        None,
        "arn:aws:iam::123456789012:user/dev",
    }


def test_what_is_wrong_gets_a_clear_body_and_changes_nothing(world):
    deploy_manifests(world, checks(), workload("web-1", 1), *sinks())
    before, status = [*world.table.all_declared()], "default/workloads/web-1/statuses/ops"
    for method, path, body, code, words in [
        ("PUT", WEB_5, {"adress": "a"}, 400, "adress: unknown key. Did you mean 'address'?"),
        ("PUT", WEB_5, BODY | {"ports": {"http": 0}}, 400, "ports.http: 0 is out of range"),
        ("PUT", WEB_5, BODY | {"ports": {}}, 400, "web-5 has no port"),
        ("PUT", WEB_5, BODY | {"labels": {"pulsemap/sink": "a"}}, 400, "is pulsemap's own"),
        ("PUT", WEB_5, BODY | {"zone": "\ud800"}, 400, "not JSON in UTF-8"),
        ("PUT", WEB_5, BODY | {"node": "nope"}, 400, "there is no Node nope"),
        ("PUT", WEB_5, "{", 400, "not JSON"),
        ("PUT", WEB_5, "[" * 9999, 400, "not JSON"),
        ("PUT", WEB_5, None, 400, "not a JSON object"),
        ("PUT", WEB_5, [], 400, "Give a mapping"),
        ("PUT", WEB_5, BODY | {"zone": "z" * 20_000}, 413, "over 16,384 bytes"),
        ("PUT", "default/workloads/web-5%2F..%2Fdb", BODY, 400, "is not a valid name"),
        ("PUT", "default/workloads/%1B", BODY, 400, "'\\x1b' is not a valid name"),
        ("PUT", "default/workloads/web-1", BODY, 409, "a deploy declared it"),
        ("DELETE", "default/workloads/web-1", None, 409, "a deploy declared it"),
        ("DELETE", WEB_5, None, 404, "there is no Workload web-5"),
        ("PUT", f"{WEB_5}/statuses/ops", {"status": "passing"}, 404, "Register it with PUT"),
        ("PUT", status, {"status": "pasing"}, 400, "Did you mean 'passing'?"),
        ("PUT", WEB_5, BODY | {"expiresAfter": "5s"}, 400, "expiresAfter: this is too short"),
        ("GET", "default/workloads?limit=0", None, 400, "limit"),
        ("GET", "default/workloads?limit=many", None, 400, "limit"),
        ("GET", "default/workloads?after=a%2Fb", None, 400, "is not a valid name"),
        ("GET", "default/workloads?next=web-1", None, 400, "takes after and limit"),
        ("GET", "default/nodes/a", None, 404, "no such route"),
    ]:
        answered, answer = world.api(method, path, body)
        assert (answered, words in answer["message"]) == (code, True), answer
    assert [*world.table.all_declared()] == before
    assert world.api("PUT", status, {"status": "warning"})[0] == 200


@pytest.mark.parametrize("method", ["PUT", "GET"])
def test_a_request_reads_no_other_workload(site, method):
    site.calls.clear()
    site.api(method, "default/workloads/web-1", BODY)
    prefixes = [
        call.params["ExpressionAttributeValues"][":a"]["S"]
        for call in site.calls
        if (call.operation, call.partition) == ("Query", "spec")
    ]
    assert prefixes
    assert not [each for each in prefixes if each.startswith("Workload/") and "web-1" not in each]


def test_the_openapi_file_is_current():
    assert json.loads((ROOT / "docs/openapi.json").read_text()) == openapi(), "make schema"


def test_the_list_comes_in_pages_and_keeps_to_its_namespace(site):
    assert site.api("PUT", "default2/workloads/web-9", BODY)[0] == 201
    pages, after = [], ""
    while after is not None:
        _, page = site.api("GET", f"default/workloads?limit=3&after={after}")
        pages.append([each["metadata"]["name"] for each in page["items"]])
        after = page["next"]
    assert pages == [["web-1", "web-2", "web-3"], ["web-4"]]
    assert page["items"] == [site.api("GET", "default/workloads/web-4")[1]]
    assert site.api("GET", "empty/workloads") == (200, {"items": [], "next": None})
