"""`geodino benchmark`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from geodino.cli import options

_PRINTED_COLUMNS = "^(model|split|relative_l2_(1|last|mean)|mse_last|optimiser_steps)$"


def benchmark(
    name: Annotated[
        str, Argument(metavar="NAME", help="kolmogorov, mcwilliams, li, tunnel or resolution.")
    ],
    output: Annotated[
        Path, Option(metavar="DIR", help="The directory of scores, figures and runs.")
    ],
    models: Annotated[
        list[str] | None,
        Option(
            metavar="dino,fno,...",
            help="Names, import paths (my_models:Net) or TOML files of variants.",
            show_default="all fifteen",
        ),
    ] = None,
    minutes: Annotated[float, Option(help="The training time of each model.")] = 5.0,
    source: Annotated[
        Path | None,
        Option(
            "--input", metavar="DIR", help="The tunnel's runs, or a file of `geodino simulate`."
        ),
    ] = None,
    size: Annotated[
        str, Option(metavar="cpu|paper", help="Of the data and the models; paper needs a GPU.")
    ] = "cpu",
    device: options.Device = "auto",
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Train models on one of the paper's data sets, and score their rollouts.

    Finished runs are kept: run it again to resume, or to add models to the table.

    Example: geodino benchmark li --models dino,fno --minutes 5 --output runs/li
    """
    from geodino.fields.benchmark import run

    summary = run.run_benchmark(
        name,
        output.expanduser(),
        options.split_list(models),
        minutes,
        source,
        size,
        device,
        seed,
        overwrite,
    )
    echo(summary.filter(regex=_PRINTED_COLUMNS).to_string(index=False, float_format="%.3g".__mod__))
    echo(f"Wrote {output / 'scores.csv'}, with summary.csv and figures beside it")
