"""Runs what the manual tells people to type."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

from odpipeline.cli.app import app
from odpipeline.settings.loading import load_settings
from odpipeline_tests.support import CHECKOUT, SHARED_DATA, needs_real_data

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
TUTORIAL = CHECKOUT / "docs" / "tutorial.md"


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def every(language):
    found = [(page, code) for page in PAGES for kind, code in blocks(page) if kind == language and page != TUTORIAL]
    return pytest.mark.parametrize("code", [code for _, code in found], ids=[page.stem for page, _ in found])


@needs_real_data
def test_the_tutorial(city):
    (city.root / "input").symlink_to(SHARED_DATA / "edinburgh")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in blocks(TUTORIAL):
        if language == "toml":
            city.add_settings(code)
            assert {status.state for status in city.statuses().values()} == {"stale"}
        elif language == "sql":
            days = {str(day): trips / expected for day, trips, expected in city.sql(code)}
            assert days["2019-10-06"] < 0.5
        else:
            done = subprocess.run(["sh", "-ec", code], cwd=city.root, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
    october = (city.root / "data/reports/2019-10.html").read_text()
    assert "Sunday 6 October" in october and "from Pollock Halls to West Crosscauseway" in october
    assert city.one("SELECT months FROM pooled_effects WHERE candidate = 'straight_distance'") == 3
    assert (city.root / "peak" / "flows.csv").read_text().count("\n") > 10


@every("python")
def test_python_runs(code, tiny):
    done = subprocess.run([sys.executable, "-c", code], cwd=tiny.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@every("sql")
def test_sql_gives_rows(code, tiny):
    assert tiny.sql(code)


@every("toml")
def test_settings_load(code, city):
    assert load_settings(city.configure().root / "odpipeline.toml", tomllib.loads(code))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_and_links_exist(page):
    text, commands = page.read_text(), get_command(app).commands
    for line in re.findall(r"(?:^|`)odpipeline ([a-z][^`#\n]*)", text, re.MULTILINE):
        name, *words = shlex.split(line)
        options = {option for parameter in commands[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= options | {"--help"}, line
    for target, _, heading in re.findall(r"\]\((?!\w+:)([^)#]*)(#([^)]*))?\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], target
