"""The `nanscope` command's entry. It imports little, so that Ctrl-C is quiet from the start."""

import sys

from .streams import complain


def main() -> int:
    try:
        from . import cli

        return cli.main()
    except KeyboardInterrupt:
        complain("cancelled")
        return 2


if __name__ == "__main__":
    sys.exit(main())
