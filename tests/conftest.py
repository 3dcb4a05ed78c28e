import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("STENELLA_DATA", Path(__file__).parents[2] / "shared" / "data"))


def fail_if_skipped(report):
    """Where CI has the public recordings it has everything, so a skip there means that a test has stopped running."""
    if report.skipped and os.environ.get("CI") and DATA.is_dir():
        report.outcome, report.longrepr = "failed", f"No test may be skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings, which is kept beside the project and not in it."""
    if not DATA.is_dir():
        pytest.skip("the public recordings are absent; set STENELLA_DATA to their folder")
    return DATA


class Manual:
    """Runs a page's `console` blocks (the commands after `$ `) and `python` blocks in order.

    What can't be run here, such as a cluster or a sound card, stands in `sh` blocks.
    """

    def examples(self, text):
        return re.findall(r"^```(console|python)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)

    def run(self, examples):
        names = {"__name__": "__main__"}
        for language, block in examples:
            if language == "python":
                exec(compile(block, "example", "exec"), names)
                continue
            # A backslash or a here-document joins more lines to a command.
            commands = re.findall(r"^\$ (.*<<-? ?['\"]?(\w+)(?s:.*?)\n\2$|(?:.*\\\n)*.*)", block, re.MULTILINE)
            assert commands, f"a console block has no command:\n{block}"
            for command, _ in commands:
                self.run_command(command)

    def run_command(self, command):
        """Our own commands run in this process, which spares each one the start-up."""
        from stenella.cli.main import app

        if command.startswith("stenella ") and not re.search(r"[|<>*;&$`]", command):
            words = shlex.split(command.replace("\\\n", " "), comments=True)[1:]
            done = CliRunner().invoke(app, words, catch_exceptions=False)
            assert done.exit_code == 0, f"{command}\n{done.output}"
        else:
            script = f'PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"\n{command}'
            shell = subprocess.run(["bash", "-ec", script], capture_output=True, text=True)
            assert shell.returncode == 0, f"{command}\n{shell.stdout}{shell.stderr}"


@pytest.fixture
def manual(tmp_path, monkeypatch):
    """A runner of the manual's examples, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    return Manual()
