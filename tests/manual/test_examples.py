"""The manual's examples and the notebooks run as they are written.

A block that follows `<!-- needs ... -->` cannot run here, so it is only parsed.
"""

import glob
import re
import shlex
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from typer.main import get_command

from geodino.cli import app, main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- needs [^>]*-->\n)?```(sh|python)\n(.*?)```", re.DOTALL)
COMMANDS = get_command(app).commands


def parse_commands(script):
    for line in script.splitlines():
        words = shlex.split(line, comments=True)
        if words and Path(words[0]).name == "geodino":
            yield [match for word in words[1:] for match in sorted(glob.glob(word)) or [word]]  # noqa: PTH207


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, user_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(user_files, tmp_path / "user"))
    namespace = {}
    exec("import geodino", namespace)
    for needs, language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            program = compile(code, page.name, "exec")
            if not needs:
                exec(program, namespace)
            continue
        for name, *arguments in parse_commands(code):
            COMMANDS[name].make_context(name, list(arguments))
            assert needs or main([name, *arguments]) == 0, arguments


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_named_files_exist(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    named = [ROOT / path for path in re.findall(r"\b(?:pipelines|configs)/[\w./-]*\w", text)]
    assert [path for path in links + named if not path.exists()] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_help_example_parses(name, capsys):
    assert main([name, "--help"]) == 0
    [[command, *arguments]] = parse_commands(
        capsys.readouterr().out.partition("Example:")[2].split("\n")[0]
    )
    assert command == name
    COMMANDS[name].make_context(name, arguments)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs_and_draws_figure(path, tmp_path):
    notebook = NotebookClient(nbformat.read(path, 4)).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
