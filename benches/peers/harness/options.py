"""The command line of a table that is run as a script."""

import argparse
from collections.abc import Iterable


def positive(word: str) -> int:
    if int(word) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(word)


def parser_for(description: str | None, rows: Iterable[str], peers: Iterable[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--peers", nargs="*", choices=list(peers), help="the libraries to compare with")
    parser.add_argument(
        "--only", nargs="+", choices=list(rows), default=(), metavar="ROW", help="some of: %(choices)s"
    )
    parser.add_argument("--samples", type=positive, default=7, help="how many each median is taken over")
    parser.add_argument(
        "--small",
        dest="share",
        action="store_const",
        const=0,
        default=1,
        help="a quick check whose times mean little",
    )
    return parser
