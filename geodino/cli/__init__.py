"""The `geodino` command. Each subcommand parses, calls the library and prints."""

import atexit
import gc
import logging
import re
import sys
from collections.abc import Callable, Sequence
from inspect import cleandoc
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import geodino
from geodino.cli import (
    benchmark,
    daily,
    download,
    drift,
    eddies,
    export,
    forecast,
    plot,
    route,
    simulate,
    site,
    sweep,
    train,
    verify,
)

_GC_THRESHOLD = 50_000  # allocations between collections; the default is 2,000
# Only CUDA raises torch.OutOfMemoryError. The MPS and CPU allocators raise a plain RuntimeError.
_TORCH_OUT_OF_MEMORY = re.compile("out of memory|DefaultCPUAllocator")

COMMANDS: list[Callable[..., None]] = [
    forecast.forecast,
    sweep.sweep,
    verify.verify,
    plot.plot,
    site.site,
    route.route,
    drift.drift,
    eddies.eddies,
    export.export,
    download.download,
    daily.daily,
    train.train,
    simulate.simulate,
    benchmark.benchmark,
]


class MultiValueCommand(TyperCommand):
    """A command whose repeatable options take several values at once: `--input *.nc`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        repeatable = {flag for option in self.params if option.multiple for flag in option.opts}
        expanded: list[str] = []
        flag = ""
        for argument in args:
            if argument.startswith("-"):
                flag = argument.partition("=")[0]
            elif flag in repeatable and expanded[-1] != flag:
                expanded.append(flag)
            expanded.append(argument)
        return super().parse_args(ctx, expanded)


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in COMMANDS:
    # "\b" keeps an example on one line, ready to be copied.
    text = cleandoc(command.__doc__ or "").replace("Example:", "\b\nExample:")
    app.command(cls=MultiValueCommand, help=text)(command)


@app.callback(invoke_without_command=True)
def show_help_or_version(
    context: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Forecast ocean surface currents from sparse observations.

    Example: geodino forecast --region kuroshio --density 0.5
    """
    if context.invoked_subcommand is None:
        typer.echo(geodino.__version__ if show_version else context.get_help())


def run_program() -> int:
    """Run `main` as the process's entry point."""
    # torch and xarray make a million long-lived objects, which slow every garbage collection.
    gc.set_threshold(_GC_THRESHOLD)
    # Freezing skips the last collection, without which triton prints leak warnings.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())
    return main()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user error is one line on stderr."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("geodino").setLevel(logging.INFO)
    try:
        return app(arguments, prog_name="geodino", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _report_error(f"{error.format_message().rstrip('.')}; see --help.", status=2)
    except geodino.GeoDinoError as error:
        return _report_error(str(error))
    except OSError as error:
        return _report_error(f"{error}; check the path, its permissions and the free space.")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _TORCH_OUT_OF_MEMORY.search(str(error)):
            raise
        return _report_error(
            "Out of memory; choose a smaller region or batch, fewer days or members, "
            "or --device cpu if this ran on a GPU."
        )


def _report_error(message: str, status: int = 1) -> int:
    print("Error:", *message.split(), file=sys.stderr)
    return status
