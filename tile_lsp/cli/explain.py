"""Prints a rule's manual page, or lists the rules."""

import argparse

from tile_compiler.rules import rule, rule_names
from tile_lsp.cli.terminal import table
from tile_lsp.workspace.settings import rules_named


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rule", metavar="RULE", nargs="?", help="such as rank-mismatch; leave it out for the list")


def execute(arguments: argparse.Namespace) -> int:
    if arguments.rule is None:
        print(table([(each.name, each.severity, each.summary) for each in map(rule, rule_names())]))
    else:
        pages = (f"# {each.name} ({each.severity})\n\n{each.page}" for each in map(rule, rules_named([arguments.rule])))
        print("\n".join(pages), end="")
    return 0
