"""What the module declares, and what it may use of semel."""

import ast
import json
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

from click.testing import CliRunner

import semel
import semel.link
import semel_uo
from semel.cli.commands.manifest import command as manifest

ROOT = Path(__file__).parents[2]
PACKAGE = Path(semel_uo.__file__).parent
FROZEN = PACKAGE / "manifest.json"


def test_the_declarations_match_the_frozen_manifest(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")  # and restore what loading an app adds
    result = CliRunner().invoke(manifest, [str(ROOT / "examples/siege.py"), "--check", str(FROZEN)])
    assert result.exit_code == 0, result.output


def test_each_action_is_of_its_kind():
    actions = json.loads(FROZEN.read_text())["actions"]
    spawn = actions.pop("uo.spawn")
    assert {name: (a["revert"], a["reconcile"], a["cost"]) for name, a in actions.items()} == {
        "uo.broadcast": (False, False, {"uo.broadcasts": 1}),
        "uo.towncrier.announce": (False, False, {}),
        "uo.towncrier.post": (True, True, {}),
        "uo.news.post": (True, True, {}),
    }
    assert {(a["risk"], a["idempotentSeconds"]) for a in actions.values()} == {("notify", 3_600)}
    assert (spawn["revert"], spawn["reconcile"], spawn["risk"]) == (True, True, "change")


def test_the_entry_point_names_the_module():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["semel.modules"]["uo"]
    assert EntryPoint("uo", target, "semel.modules").load() is semel_uo.module


def test_no_private_name_is_reached_through_a_public_package():
    """import-linter holds which packages are imported, and cannot see the names used in them."""
    public = {"semel": semel.__all__, "semel.link": semel.link.__all__}
    used, private = set(), set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.ImportFrom(module=home) if home.split(".")[0] == "semel":
                    used |= {(home, alias.name) for alias in node.names}
                case ast.Attribute(value=ast.Name(id="semel")):
                    used.add(("semel", node.attr))
                case ast.Attribute() if node.attr[0] == "_" and ast.unparse(node.value) != "self":
                    private.add(ast.unparse(node))
    assert ("semel.link", "Link") in used
    assert [pair for pair in used if pair[1] not in public.get(pair[0], ())] == []
    assert private == set()
