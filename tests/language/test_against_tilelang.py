"""Our names and signatures, compared with those of the installed TileLang."""

import json
import subprocess
import sys

import pytest

from tile_compiler.dialects.library import DIALECTS, LIBRARY
from tile_compiler.dialects.pass_configs import PASS_CONFIG_KEYS
from tile_compiler.dialects.reference import names
from tile_compiler.evaluate.values import DTypeName

pytestmark = pytest.mark.oracle

SURVEY = """
import importlib, inspect, json, sys
import tilelang

def describe(value):
    if isinstance(value, tilelang.DataType):
        return str(value)
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    simple = lambda default: repr(default) if type(default) in (bool, int, str, type(None)) else "..."
    return [(p.name, p.kind.name, None if p.default is p.empty else simple(p.default)) for p in parameters]

found = {"PassConfigKey": {key.name: key.value for key in tilelang.PassConfigKey}}
for name in sys.argv[1:]:
    module = importlib.import_module(name)
    public = getattr(module, "__all__", None) or [n for n in dir(module) if not n.startswith("_")]
    found[name] = {n: describe(getattr(module, n)) for n in public}
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def real():
    command = [sys.executable, "-c", SURVEY, *DIALECTS, "tilelang", "tilelang.layout"]
    return json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1])


def written(parameters):
    """As `reference` lists them. TVM's `span` says where a node came from, and kernels never pass it."""
    out = []
    for name, kind, default in parameters:
        if kind == "KEYWORD_ONLY" and not any(part.startswith("*") for part, _ in out):
            out.append(("*", None))
        out.append(({"VAR_POSITIONAL": "*", "VAR_KEYWORD": "**"}.get(kind, "") + name, default))
    return [(name, default) for name, default in out if name != "span"]


def agree(ours, theirs):
    pairs = [parameter.partition("=")[::2] for parameter in ours]
    return len(pairs) == len(theirs) and all(
        name == real_name
        and (
            default in (real_default, f"T.{str(real_default)[1:-1]}")
            or {default, real_default} == {"", None}
            or (real_default == "..." and default)
        )
        for (name, default), (real_name, real_default) in zip(pairs, theirs, strict=True)
    )


@pytest.mark.parametrize("module", DIALECTS)
def test_each_dialect_has_the_same_names(real, module):
    assert set(names(module)) == set(real[module])


@pytest.mark.parametrize("module", DIALECTS)
def test_each_function_has_the_same_signature(real, module):
    ours, different, compared = names(module), {}, 0
    for name, parameters in real[module].items():
        # A wrapper hides the signature of what it wraps.
        if (
            isinstance(parameters, list)
            and ours[name].parameters is not None
            and [p[0] for p in parameters] != ["args", "kwargs"]
        ):
            compared += 1
            if not agree(ours[name].parameters, written(parameters)):
                different[name] = ours[name].parameters, written(parameters)
    assert not different
    assert compared > 300


def test_each_dtype_is_the_same(real):
    members = LIBRARY.module("tilelang.language", "cuda").members
    for name, spelling in real["tilelang.language"].items():
        if isinstance(members[name], DTypeName) and "custom" not in str(spelling) and isinstance(spelling, str):
            assert members[name] == spelling.replace("_x", "x")


def test_the_top_level_package_has_no_name_that_we_would_call_unknown(real):
    package = LIBRARY.module("tilelang", "cuda")
    assert [name for name in real["tilelang"] if not package.exports(name)] == []


def test_the_layout_helpers_have_the_same_signatures(real):
    ours = names("tilelang.layout")
    helpers = {
        name: found
        for name, found in real["tilelang.layout"].items()
        if name.endswith("_layout") and name.startswith("make_")
    }
    assert helpers
    assert [name for name, parameters in helpers.items() if not agree(ours[name].parameters, written(parameters))] == []


def test_the_pass_configs_are_the_same(real):
    assert real["PassConfigKey"] == PASS_CONFIG_KEYS
