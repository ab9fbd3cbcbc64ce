import pytest

from scorestream.model.definitions.load import load, loads
from scorestream.model.definitions.resolve import indicator_value, used_columns
from scorestream.model.expressions.tree import bounds
from tests.support.definitions import problem_in, with_tickets


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "desk").mkdir()
    (tmp_path / "desk/__init__.py").write_text("raise SystemExit('checking must not run this')")
    (tmp_path / "desk/rules.py").write_text("def weight(record): return 1\nraise SystemExit")
    (tmp_path / "broken.py").write_text("def weight(")


def using(function):
    return with_tickets(f"""
    scripts: {{w: {{function: "{function}", fields: [size], returns: integer, reads_period: true}}}}
    indicators: {{a: {{source: all, aggregate: sum, value: script('w')}}}}
    """)


@pytest.mark.parametrize("function", ["desk/rules.py:weight", "desk.rules:weight"])
def test_an_edited_script_changes_the_definitions(function, tmp_path):
    d = loads(using(function))
    assert d.scripts["w"].source == (tmp_path / "desk/rules.py").read_text()
    assert "size" in used_columns(d, "ticket")
    assert bounds(indicator_value(d, "a"))
    assert loads(using(function)) == d
    (tmp_path / "desk/rules.py").write_text("def weight(record): return 2")
    assert loads(using(function)) != d


def test_a_script_is_found_from_the_file_that_names_it(tmp_path):
    (tmp_path / "desk/more.yaml").write_text(using("rules.py:weight"))
    (tmp_path / "main.yaml").write_text("include: desk/more.yaml")
    assert load("main.yaml").scripts["w"].folder == str(tmp_path / "desk")


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("weight", "expected file.py:function"),
        ("desk/rule.py:weight", "did you mean 'rules.py'?"),
        ("desk.rules:wieght", "did you mean 'weight'?"),
        ("desk.nothing:weight", "no Python source for the module"),
        ("__main__:weight", "__main__"),
        ("broken.py:weight", "is not valid Python"),
    ],
)
def test_a_script_that_cannot_be_found(function, expected):
    assert expected in problem_in(using(function))
