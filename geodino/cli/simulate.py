"""`geodino simulate`."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from geodino.cli import options
from geodino.errors import GeoDinoError
from geodino.runtime.formats import SIMULATION
from geodino.runtime.outputs import write_output


def simulate(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="kolmogorov, mcwilliams or li.")],
    output: Annotated[Path, Option(metavar="FILE.nc", help="The NetCDF file to write.")],
    size: Annotated[
        str, Option(metavar="cpu|paper", help="Minutes on one core, or the paper's, for a GPU.")
    ] = "cpu",
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Solve one of the benchmarks' turbulent flows, and write its vorticity.

    Results are cached. Run it again to resume.

    Example: geodino simulate mcwilliams --output mcwilliams.nc
    """
    from geodino.simulate.turbulence import get_simulation_path

    if output.suffix != ".nc" or output.is_dir():
        raise GeoDinoError(f"Cannot write NetCDF to {output}; name a file that ends in .nc.")
    # Entered before solving, so that a bad path fails at once.
    with write_output(output, SIMULATION, overwrite=overwrite) as staged:
        shutil.copyfile(get_simulation_path(recipe, size, device), staged)
    echo(f"Wrote {output}")
