"""The examples of the manual and the README give what they show."""

import doctest
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_manual():
    outcome = doctest.testfile(str(ROOT / "docs/python.md"), module_relative=False, optionflags=doctest.ELLIPSIS)
    assert outcome.attempted and not outcome.failed


def test_the_readme(capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exec(example, {})
    assert capsys.readouterr().out.strip() == example.rpartition("# ")[2].strip()
