"""What one server will take on. docs/serving.md states these figures."""

import os

UPLOAD_BYTES = 8 * 2**30  # all the uploads of one browser tab together
UPLOAD_FILES = 1000  # in one upload
DISK_RESERVE_BYTES = 256 * 2**20  # an upload must leave this much free

RUNS_AT_ONCE = max(2, os.cpu_count() or 2)
RUNS_WAITING = 100
VISITOR_RUN_SECONDS = 600.0  # without it, a few endless loops would hold every slot for good
