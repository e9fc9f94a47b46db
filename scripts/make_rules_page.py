"""Writes docs/rules.md from the rules' docstrings."""

from pathlib import Path

from tile_compiler.rules import Rule, rule, rule_names

PAGE = Path(__file__).parent.parent / "docs/rules.md"

_INTRODUCTION = """\
<!-- Generated from the rules' docstrings by `python -m scripts.make_rules_page`. -->

# Rules

`tile-lint explain RULE` prints a rule's section of this page. `# tile-lint: ignore[RULE]` silences it on one line.

- An **error** is proved: under TileLang the kernel fails, or computes something wrong. What cannot be proved is not
  reported.
- A **warning** is code that works, but is almost surely not what was meant.
- A **hint** never fails a run. A finding that rests on a sampled argument is also only a hint.

| Rule | Severity | Reported when |
|---|---|---|
"""


def _row(each: Rule) -> str:
    return f"| [{each.name}](#{each.name}) | {each.severity} | {each.summary} |\n"


def render() -> str:
    rules = [rule(name) for name in rule_names()]
    sections = (f"\n## {each.name}\n\n{each.page.strip()}\n" for each in rules)
    return _INTRODUCTION + "".join(map(_row, rules)) + "".join(sections)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
