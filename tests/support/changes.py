"""What another program may do to a file. Each takes its path, and the bytes of its next version."""

import os
import time


def replace(path, new):
    (scratch := path.with_name("scratch")).write_bytes(new)
    scratch.replace(path)


def rewrite(path, new):
    time.sleep(0.02)  # some file systems tell time only by the kernel's tick
    with path.open("r+b") as file:
        file.write(new)


def rewrite_keeping_the_date(path, new):
    before = path.stat()
    rewrite(path, new)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


IN_PLACE = {
    "rewrite": rewrite,
    "rewrite, keeping the date": rewrite_keeping_the_date,
    "shrink": lambda path, new: os.truncate(path, 200),
}
CHANGES = {**IN_PLACE, "replace": replace, "delete": lambda path, new: path.unlink()}
