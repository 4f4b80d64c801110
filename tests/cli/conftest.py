import json
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import yaml

from pulsemap.cli import connect
from pulsemap.cli.main import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def words(self):
        return " ".join(self.out.split())

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def pulsemap(capsys, tmp_path, monkeypatch):
    """Runs the command line. Documents among the arguments are passed as a file."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        words = [each for each in arguments if isinstance(each, str)]
        if documents := [each for each in arguments if isinstance(each, dict)]:
            (tmp_path / "m.yaml").write_text(yaml.safe_dump_all(documents))
            words += ["-f", "m.yaml"]
        with pytest.raises(SystemExit) as exit_:
            main(words)
        return Result(exit_.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def world(world, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", world.local.server.endpoint)
        patch.setattr(connect, "time", SimpleNamespace(time=world.clock, sleep=world.run))
        yield world
