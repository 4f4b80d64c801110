"""Starts MiniStack, on its own interpreter, with one unpacked copy of each bundle.

By itself MiniStack unpacks a bundle's thousands of files for every process of a function. A stack
update deletes all those copies on the thread that serves requests, so on a slow disk MiniStack
answers nobody for minutes. Lambda's code folder is read-only, so the processes can share one.
"""

from pathlib import Path
from tempfile import mkdtemp
from threading import Lock
from zipfile import ZipFile

from ministack.app import main

extract = ZipFile.extractall
unpacked, unpacking = {}, Lock()


def link_to_shared_copy(bundle, folder):
    content = tuple((each.filename, each.CRC) for each in bundle.infolist())
    with unpacking:
        if content not in unpacked:
            copy = Path(mkdtemp(prefix="bundle-"))
            extract(bundle, copy)
            unpacked[content] = copy
    for entry in unpacked[content].iterdir():
        Path(folder, entry.name).symlink_to(entry)


if __name__ == "__main__":
    ZipFile.extractall = link_to_shared_copy
    main()
