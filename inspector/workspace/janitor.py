"""Run as `janitor.py FOLDER [COMMAND…]`: removes the folder when its owner is gone.

Standard input ends when the owner closes it or dies, however it dies. A command is ended at that
moment too; if it ends first, so does the janitor, with the same exit code.
"""

import os
import shutil
import subprocess
import sys
import threading
import time

_GRACE_SECONDS = 5.0


def _wait_for_owner() -> None:
    while os.read(0, 1):
        pass


def _supervise(command: list[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def end_child() -> None:
        _wait_for_owner()
        child.terminate()
        time.sleep(_GRACE_SECONDS)
        child.kill()

    threading.Thread(target=end_child, daemon=True).start()
    code = child.wait()
    time.sleep(0.5)  # its own children write their last files
    return code


def main(folder: str, *command: str) -> None:
    try:
        if command:
            sys.exit(_supervise(list(command)))
        _wait_for_owner()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
