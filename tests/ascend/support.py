"""Small Ascend kernels from their bodies, and ways to run them."""

import textwrap

from tests.interpreting import arguments_for, facts_of
from tile_compiler.ascend.compile import generate
from tile_compiler.interpreter.execution import host_values
from tile_compiler.interpreter.tensors import to_array
from tile_lsp.run.checking import rehearse
from tile_lsp.run.sizes import choose_scalars

_KEYS = {"sync": "AUTO_SYNC", "cores": "AUTO_CV_COMBINE", "cross": "AUTO_CV_SYNC", "planning": "MEMORY_PLANNING"}
_FILE = """
import tilelang
import {language} as T


@tilelang.jit({options})
def make():
    @T.prim_func
    def main({parameters}):
{body}

    return main
"""
TENSORS = {
    "X": '(256, 128), "float32"',
    "Y": '(256, 128), "float32"',
    "A": '(256, 128), "float16"',
    "B": '(256, 128), "float16"',
}


def _file(body, launch, language, options, tensors):
    body = textwrap.dedent(body).strip("\n")
    if "Kernel(" not in body:
        body = f"with {launch}:\n{textwrap.indent(body, ' ' * 4)}"
    parameters = ", ".join(f"{name}: T.Tensor({kind})" for name, kind in (TENSORS | tensors).items())
    return _FILE.format(language=language, options=options, parameters=parameters, body=textwrap.indent(body, " " * 8))


def a2(body, automatic="sync", **tensors):
    """One block, unless the body has its own launch. `automatic` lists the pass configs that are on."""
    configs = ", ".join(f"tilelang.PassConfigKey.TL_ASCEND_{_KEYS[key]}: True" for key in automatic.split())
    options = f'platform="A2", pass_configs={{{configs}}}'
    return _file(body, "T.Kernel(1, is_npu=True) as (cid, vid)", "tilelang.language", options, tensors)


def a950(body, scheduled=True, **tensors):
    options = f'target="ascend", pass_configs={{"tl.enable_auto_schedule": {scheduled}}}'
    return _file(body, "T.Kernel(1) as bx", "tilelang.ascend.language", options, tensors)


def modelled(model, text, given=None, *, change=None, blocks=None, trace=False, **options):
    """The tensors by name after running the kernel's AscendC, and its stores. `change` edits that text first."""
    facts = facts_of(text, **options)
    code, arguments = generate(facts), arguments_for(facts, given)
    source = change(code.text) if change else code.text
    result = model.run(code.entries, source, arguments, blocks=blocks and [blocks], trace=trace)
    arrays = {tensor.name: to_array(tensor, data, arguments.scalars) for tensor, data in result.tensors.items()}
    return arrays, result.stores


def assert_matches_interpreter(model, text, budget=None, **options):
    """Returns the generated code."""
    facts = facts_of(text, **options)
    code, scalars = generate(facts), host_values(facts, choose_scalars(facts.kernel, {}))
    check = model.check(facts, code, rehearse(facts, scalars, {}, 0, budget))
    assert check.status == "passed", check.detail
    return code
