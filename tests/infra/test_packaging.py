"""The bundle, SAM's view of the template, and pulsemap as an installed package."""

import json
import os
import queue
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import awslambdaric
import pytest
import uv

from pulsemap import wiring
from tests.support.documents import document
from tests.support.servers import reply

ROOT = Path(__file__).parents[2]
FIVE_LINES = """\
import aws_cdk as cdk
from pulsemap_cdk import Pulsemap
app = cdk.App(outdir="out")
Pulsemap(cdk.Stack(app, "Mine"), "Health", manifests="web.yaml")
app.synth()
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def template(for_this_machine):
    """`cdk synth`, with no account and no keys, by a user who shares no files."""
    environment = {
        k: v for k, v in os.environ.items() if not k.endswith(("_KEY_ID", "_ACCESS_KEY"))
    }
    run(
        ROOT / "node_modules/.bin/cdk",
        "synth",
        "--quiet",
        *for_this_machine,
        cwd=ROOT,
        env=environment,
        umask=0o027,
    )
    return Path(for_this_machine[1], "Pulsemap.template.json")


def test_another_user_can_read_the_bundle(template):
    (bundle,) = (each.parent for each in template.parent.glob("asset.*/pulsemap"))
    modes = {(each.is_dir(), each.stat().st_mode & 0o777) for each in [bundle, *bundle.rglob("*")]}
    assert modes == {(True, 0o755), (False, 0o644)}


RESOLVE = """
import json, sys
from samcli.lib.providers.sam_function_provider import SamFunctionProvider
from samcli.lib.providers.sam_stack_provider import SamLocalStackProvider
provider = SamFunctionProvider(SamLocalStackProvider.get_stacks(sys.argv[1])[0])
found = {name: provider.get(name) for name in sys.argv[2:]}
print(json.dumps({name: [each.handler, each.codeuri] for name, each in found.items()}))
"""


def test_sam_resolves_each_documented_function(template):
    commands = re.findall(r"sam local invoke (\w+) .*?-e (\S+)", (ROOT / "docs/sam.md").read_text())
    found = json.loads(run(ROOT / ".venv/sam/bin/python", "-c", RESOLVE, template, *dict(commands)))
    assert len(found) == len(wiring.FUNCTIONS)
    for name, event in commands:
        handler, code = found[name]
        module = {"Updater": "sync"}.get(name, name.lower())
        assert handler == f"pulsemap.handlers.{module}.handler"
        assert Path(code, f"pulsemap/handlers/{module}.py").is_file()
        assert (ROOT / event).is_file()


@pytest.mark.skipif(sys.platform != "linux", reason="the bundle holds Linux wheels")
def test_the_bundle_runs_under_the_real_runtime_client(template, servers, tmp_path):
    event = json.loads((ROOT / "events/probe.json").read_text())
    for target, port in zip(
        event["targets"], (servers.http(reply()), servers.closed_port()), strict=True
    ):
        target["ports"]["http"] = port
    invocations, answers = [json.dumps(event).encode()], queue.Queue()

    def runtime_api(request):
        if request.startswith(b"POST"):
            answers.put(request)
            return reply(202, b"{}", "Connection: close")
        if not invocations:
            servers.closing.wait(60)
            return b""
        headers = {
            "Lambda-Runtime-Aws-Request-Id": "1",
            "Lambda-Runtime-Deadline-Ms": int(time.time() * 1000) + 150_000,
            "Lambda-Runtime-Invoked-Function-Arn": "arn:aws:lambda:us-east-1:1:function:probe",
            "Content-Type": "application/json",
            "Connection": "close",
        }
        return reply(200, invocations.pop(), *(f"{k}: {v}" for k, v in headers.items()))

    # The interpreter sees the standard library, the runtime client and the bundle, and no more.
    (bundle,) = (each.parent for each in template.parent.glob("asset.*/pulsemap"))
    for each in Path(awslambdaric.__file__).parents[1].iterdir():
        if each.name.startswith(
            ("awslambdaric", "runtime_client", "simplejson", "snapshot_restore")
        ):
            (tmp_path / each.name).symlink_to(each)
    environment = {
        "PYTHONPATH": f"{bundle}:{tmp_path}",
        "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{servers.http(runtime_api)}",
        "AWS_EC2_METADATA_DISABLED": "true",
        **json.loads((ROOT / "events/env.json").read_text())["Parameters"],
    }
    client = [sys.executable, "-S", "-B", "-m", "awslambdaric", "pulsemap.handlers.probe.handler"]
    with subprocess.Popen(client, env=environment, cwd=bundle) as process:
        try:
            head, body = answers.get(timeout=60).split(b"\r\n\r\n", 1)
        finally:
            process.kill()
    assert b"/invocation/1/response " in head, body
    assert [each["reason"] for each in json.loads(body)["verdicts"]] == ["ok", "refused"]

    imports = "; ".join(
        f"import pulsemap.handlers.{each.stem}" for each in bundle.glob("pulsemap/handlers/*.py")
    )
    run(sys.executable, "-S", "-B", "-c", imports, env={"PYTHONPATH": str(bundle)}, cwd=tmp_path)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The files that git would take, as they are now."""
    copy = tmp_path_factory.mktemp("repository")
    for name in run(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    author = (
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    )
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        run("git", *command, cwd=copy)
    return copy


def contents(folder):
    files = (each for each in folder.glob("pulsemap*/**/*") if each.is_file())
    of_the_installer = ("RECORD", "direct_url.json", "uv_build.json", "uv_cache.json")
    own = (each for each in files if each.name not in of_the_installer)
    return {each.relative_to(folder): each.read_bytes() for each in own}


def test_installed_outside_the_checkout(repository, tmp_path):
    tool, python = uv.find_uv_bin(), tmp_path / "venv/bin/python"
    run(tool, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, repository)
    run(tool, "venv", "--python", sys.executable, tmp_path / "venv")
    install = [tool, "pip", "install", "--python", python, "-c", ROOT / "requirements/cdk.txt"]
    url = f"git+{repository.as_uri()}"

    run(*install, f"pulsemap @ {url}")
    run(*install, "--no-deps", "--target", tmp_path / "wheel", *tmp_path.glob("*.whl"))
    (from_git,) = tmp_path.glob("venv/lib/*/site-packages")
    assert Path("pulsemap_cdk/lambda-requirements.txt") in contents(from_git)
    assert contents(tmp_path / "wheel") == contents(from_git)  # So what follows holds for both.
    assert "Done." in run(python.with_name("pulsemap"), "demo", cwd=tmp_path)

    run(*install, f"pulsemap[cdk] @ {url}")
    workload = json.dumps(document("Workload", "web", address="a.example"))
    (tmp_path / "web.yaml").write_text(workload)
    run(python, "-c", FIVE_LINES, cwd=tmp_path)
    (core,) = tmp_path.glob("out/asset.*/pydantic_core/*.so")
    assert "cpython-313-aarch64" in core.name
    assert (
        "PulsemapTable" in json.loads((tmp_path / "out/Mine.template.json").read_text())["Outputs"]
    )
