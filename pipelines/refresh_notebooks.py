"""Run notebooks, and store their output with the figures reduced to a small palette."""

import base64
import io
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import typer
from nbclient import NotebookClient
from PIL import Image

MAX_PIXELS = 900
COLOUR_COUNT = 64


def shrink_png(encoded: str) -> str:
    """Return a base64 PNG at most `MAX_PIXELS` wide and high, in `COLOUR_COUNT` colours."""
    image = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")
    image.thumbnail((MAX_PIXELS, MAX_PIXELS))
    image = image.quantize(COLOUR_COUNT, Image.Quantize.FASTOCTREE)
    image.save(buffer := io.BytesIO(), "png", optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


def refresh_notebooks(paths: list[Path]) -> None:
    """Execute each notebook in a temporary directory, and overwrite it.

    Example: python pipelines/refresh_notebooks.py notebooks/*.ipynb
    """
    for path in paths:
        with TemporaryDirectory() as directory:
            client = NotebookClient(nbformat.read(path, 4), record_timing=False)
            notebook = client.execute(cwd=directory)
        for cell in notebook.cells:
            for output in cell.get("outputs", []):
                if "image/png" in output.get("data", {}):
                    output.data["image/png"] = shrink_png(output.data["image/png"])
        nbformat.write(notebook, path)
        print(f"Wrote {path}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    typer.run(refresh_notebooks)
