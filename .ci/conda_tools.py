"""Installs programs from conda-forge into tokendyno's cache, and prints their folders for PATH."""

import sys

from tokendyno.artifacts.conda import install
from tokendyno.artifacts.prepared import quiet

print(":".join(f"{install(spec, quiet).source}/bin" for spec in sys.argv[1:]))
