"""How a record's lists are divided into pages."""

import pytest

from pulsemap.store import layout
from pulsemap.store.layout import Draft, Page, divided, drafted, joined, merged
from tests.rounds.test_groups import shard


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(layout, "PAGE_SIZE", 4)


def test_a_name_goes_to_the_last_page_that_starts_at_or_before_it():
    parts = divided(check := shard("web", 5), ["web-1", "web-2", "web-4"])
    assert [part.names for part in parts] == [["web-0", "web-1"], ["web-2", "web-3"], ["web-4"]]
    assert joined(check, parts) == check


@pytest.mark.parametrize(("size", "pages"), [(0, [0]), (4, [4]), (5, [2, 3]), (9, [3, 3, 3])])
def test_a_full_page_splits_evenly(size, pages):
    assert [len(draft.content.names) for draft in drafted(shard("web", size))] == pages


def test_long_entries_split_a_page_too_but_never_one_name(monkeypatch):
    monkeypatch.setattr(layout, "PAGE_BYTES", 10)
    assert [draft.start for draft in drafted(shard("web", 3))] == ["", "web-1", "web-2"]


def test_neighbours_that_fill_half_a_page_merge_and_empty_pages_go():
    first, second, _ = divided(shard("web", 3), ["", "web-1", "web-2"])
    full = Page("web-5", "full", 4, 1)
    pages = [
        Page("", "first", 1, 0.25),
        Draft("web-1", second, 0.25),
        Page("web-2", "", 0, 0),
        full,
    ]
    both, last = merged(pages, {pages[0]: first}.get)
    assert (both.start, both.content.names, both.fill, last) == ("", ["web-0", "web-1"], 0.5, full)
