"""Time every feature, and its reference in the same run. docs/speed.md has the results."""

import os
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from timing import SMOKE_TEST_VARIABLE, call_in_process

# Each case runs in a process of its own, which imports only its module.
CASES = {
    "ratios": "ratios:print_ratio_table",
    "start_up": "ratios:time_start_up",
    "fno": "ratios:time_fno",
    "rbf": "ratios:time_rbf",
    "products": "interfaces:time_products",
    "readers": "readers:time_readers",
    "interfaces": "interfaces:time_interfaces",
    "growth": "ratios:time_growth",
    "solver": "solver:time_solvers",
    "fds": "fds:time_fds_readers",
    "globe": "domains:time_globe",
    "fine_globe": "domains:time_fine_globe",
    "cluster": "domains:time_cluster",
    "points": "domains:time_points",
    "seams": "domains:measure_seams",
    "small_box": "domains:measure_small_boxes",
}
ALIASES = {"doors": "interfaces"}


def run_cases(
    cases: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(CASES)}.")] = None,
    fds: Annotated[Path | None, typer.Option(exists=True, help="A directory of FDS cases.")] = None,
    smoke_test: Annotated[
        bool, typer.Option(help="Shrink ratios, products, readers and interfaces to check them.")
    ] = False,
) -> None:
    """Run the named cases, or all. Use an idle machine, after `pip install ".[benchmark,export]"`.

    Example: python pipelines/speed ratios products
    """
    names = [ALIASES.get(name, name) for name in cases or CASES]
    if unknown := set(names) - set(CASES):
        raise typer.BadParameter(f"there is no case {unknown.pop()!r}")
    os.environ[SMOKE_TEST_VARIABLE] = "1" if smoke_test else ""
    fds_cases = sorted(path.parent.resolve() for path in fds.glob("*/*.smv")) if fds else []
    for name in names:
        print(f"\n{name}", flush=True)
        with TemporaryDirectory() as directory, chdir(directory):
            call_in_process(CASES[name], *([fds_cases] if name == "fds" else []))


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(run_cases)
    app()
