"""An exact window around a block, and a buffered one around each call of a function."""

import mmap

import hwtally

PAGES = 5000


@hwtally.marked(buffered=True)
def touch(memory: mmap.mmap, pages: range) -> None:
    for page in pages:
        memory[page * mmap.PAGESIZE] = 1


with mmap.mmap(-1, PAGES * mmap.PAGESIZE) as fresh, hwtally.window("pages", language="Python") as window:
    for first in range(0, PAGES, 1000):
        touch(fresh, range(first, first + 1000))
    window.value("pages", PAGES)
