"""The `fusewire` command."""

import os
import signal
import sys

from ._core import command


def main() -> int:
    # The command never returns to Python, where a handler would run.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Without a desktop session, Mesa's layer for choosing a display's GPU prints an error as Vulkan starts.
    if "XDG_RUNTIME_DIR" not in os.environ:
        os.environ["NODEVICE_SELECT"] = "1"
    return command(["fusewire", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
