"""The manual's console examples, executed in one namespace."""

import re
from pathlib import Path

import slicer

from ShapePriorScene.logic import ShapePriorLogic

CONSOLE_PAGE = (Path(__file__).parents[2] / "docs/how-to/slicer-console.md").read_text(encoding="utf-8")


def test_console_examples_run(panel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"slicer": slicer}
    for example in re.findall(r"```python\n(.*?)```", CONSOLE_PAGE, re.DOTALL):
        exec(example, namespace)
    panel.wait_until()
    assert namespace["edit"].proposal.changed and namespace["findings"][0].name == "Liver with faults"
    assert {"livers.shapeprior", "livers.cohort", "maps", "cases"} <= {path.name for path in tmp_path.iterdir()}


def test_every_public_logic_member_is_documented():
    names = [name for name in dir(ShapePriorLogic()) if not name.startswith("_")]
    assert not [name for name in names if not re.search(rf"(logic\.|`){name}\b", CONSOLE_PAGE)]
