"""The code of the last release, from the project's own history."""

import subprocess
from pathlib import Path

LAST_RELEASE = "b6d4806d2ff5ce74e9e03c6c3af41e3942d19d25"


def unpack_release(commit, folder, *paths):
    git = ["git", "archive", commit, *paths]
    archive = subprocess.run(git, cwd=Path(__file__).parents[2], capture_output=True)
    assert archive.returncode == 0, (
        f"this test needs the commit {commit}. "
        f"In a shallow clone, run `git fetch --unshallow`.\n{archive.stderr.decode()}"
    )
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
