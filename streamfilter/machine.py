"""What the machine has."""

import os
from contextlib import suppress
from pathlib import Path


def memory_size() -> int:
    """In bytes; less if a container has set a limit."""
    size = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):  # it says `max` where there is none
        size = min(size, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return size
