"""Runs the table as a script: `python benches/peers/applications --help`."""

import importlib
import sys
from pathlib import Path

# Python starts with this folder on its path, and the package and its harness are in the one above.
sys.path[0] = str(Path(__file__).resolve().parents[1])
applications = importlib.import_module("applications")
applications.TABLE.main(applications.__doc__)
