"""The `rankwire` command: becomes the program that the wheel holds."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these two, and the program and its ranks would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = str(Path(__file__).parent / "bin" / "rankwire")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
