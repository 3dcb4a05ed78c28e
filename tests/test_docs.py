"""Run the manual's examples.

A page's `console` blocks (the commands after `$ `) and `python` blocks run in order, in one empty folder. What can't
be run here, such as a cluster or a sound card, stands in `sh` blocks.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from stenella.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))
SHELL_ONLY = re.compile(r"[|<>*;&$`]")


def examples(page):
    return re.findall(r"^```(console|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(block):
    """Each command, with the lines that a backslash or a here-document joins to it."""
    pattern = r"^\$ (.*<<-? ?['\"]?(\w+)(?s:.*?)\n\2$|(?:.*\\\n)*.*)"
    return [found[1] for found in re.finditer(pattern, block, re.MULTILINE)]


def run(command):
    """Run our own commands in this process, which spares each one the start-up."""
    if command.startswith("stenella ") and not SHELL_ONLY.search(command):
        done = CliRunner().invoke(
            app, shlex.split(command.replace("\\\n", " "), comments=True)[1:], catch_exceptions=False
        )
        assert done.exit_code == 0, f"{command}\n{done.output}"
    else:
        script = f'PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"\n{command}'
        shell = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
        assert shell.returncode == 0, f"{command}\n{shell.stdout}{shell.stderr}"


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = {"__name__": "__main__"}
    for language, block in examples(page):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        else:
            assert commands(block), f"a console block has no command:\n{block}"
            for command in commands(block):
                run(command)


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda page: page.name)
def test_links_and_pictures_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
