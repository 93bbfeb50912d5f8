"""The `nanscope` command's entry. It imports little, so that Ctrl-C is quiet from the start."""

import sys


def main() -> int:
    try:
        from . import cli

        return cli.main()
    except KeyboardInterrupt:
        print("nanscope: cancelled", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
