"""`python -m geodino`, which is how torchrun starts it."""

from geodino.cli import run_program

raise SystemExit(run_program())
