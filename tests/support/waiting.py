"""For what happens on the real clock."""

import time


def eventually(look, expected, seconds):
    began = time.monotonic()
    while (seen := look()) != expected and (waited := time.monotonic() - began) < seconds:
        time.sleep(min(0.5 + waited / 10, 3))  # Some looks start a process, so they slow down.
    assert seen == expected, f"the last look saw {seen}"
