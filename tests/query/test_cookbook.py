"""Runs docs/guides/cookbook.md as it is written."""

import re
import shlex
from pathlib import Path

import pytest

from scorestream.model.definitions.load import load
from tests.support.cli import run_cli

INTRODUCTION, *RECIPES = (Path(__file__).parents[2] / "docs/guides/cookbook.md").read_text().split("\n## ")


def blocks(text, language):
    return re.findall(rf"```{language} ?(.*)\n((?s:.*?))```", text)


def definitions(folder, recipes):
    for number, text in enumerate([INTRODUCTION, *recipes]):
        (folder / f"part{number}.yaml").write_text(blocks(text, "yaml")[0][1])
    (folder / "scorestream.yaml").write_text("include: [part*.yaml]")
    return folder / "scorestream.yaml"


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cookbook")
    env = {"SCORESTREAM_CONFIG": definitions(folder, RECIPES)}
    for name, text in blocks(INTRODUCTION, "csv"):
        (folder / name).write_text(text)
        code, _, stderr = run_cli("collect", folder / name, "--table", Path(name).stem, env=env)
        assert code == 0, stderr
    return env


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.partition("\n")[0])
def test_a_recipe_needs_no_other_and_prints_what_the_page_shows(recipe, env, tmp_path):
    assert load(definitions(tmp_path, [recipe])).indicators
    ((_, console),) = blocks(recipe, "console")
    commands = re.findall(r"^\$ scorestream (.*)", console, re.MULTILINE)
    printed = [f"$ scorestream {words}\n{run_cli(*shlex.split(words), env=env).stdout}" for words in commands]
    assert "\n".join(printed) == console
