import re

import pytest

from scripts.make_rules_page import PAGE, render
from tests.support import check
from tile_compiler.rules import rule, rule_names


def example(name, title):
    return re.search(rf"^{title}:\n\n```python\n(.*?)```", rule(name).page, re.M | re.S)[1]


@pytest.mark.parametrize("name", rule_names())
def test_the_bad_example_has_this_mistake_and_no_other(name):
    findings = check(example(name, "Bad")).findings
    assert (name, rule(name).severity) in {(found.rule, found.severity) for found in findings}
    assert {found.rule for found in findings if found.severity != "hint"} <= {name}


@pytest.mark.parametrize("name", rule_names())
def test_the_good_example_is_understood_and_clean(name):
    report = check(example(name, "Good"))
    assert not [found for found in report.findings if found.severity != "hint" or found.rule == name]
    assert report.kernels and all(kernel.understood for kernel in report.kernels)


def test_the_manual_is_current():
    assert PAGE.read_text(encoding="utf-8") == render(), "run `python -m scripts.make_rules_page`"
