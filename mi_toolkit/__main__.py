"""`python -m mi_toolkit` is the `mi-toolkit` command."""

from mi_toolkit.cli.program import run

raise SystemExit(run())
