"""Runs kernels on the interpreter, before and after lowering."""

from math import prod

from tests.support import compilation
from tile_compiler.cuda.passes.block_order import reorder_blocks
from tile_compiler.interpreter.execution import block_frame, host_values, interpret
from tile_compiler.interpreter.tensors import sizes_of, to_array
from tile_compiler.interpreter.values import evaluate
from tile_compiler.ir.traverse import statements
from tile_compiler.ops.annotation import BlockSwizzle
from tile_lsp.run.comparison import compare, tolerance_of, verdict
from tile_lsp.run.inputs import generate, tensor_bytes
from tile_lsp.run.sampling import spread
from tile_lsp.run.sizes import choose_scalars, free_variables, sizes_from, tensors_of


def facts_of(text, **options):
    compiled = compilation(text, **options)
    assert not compiled.errors, [(found.span.line, found.message) for found in compiled.errors]
    assert compiled.facts and not compiled.specialisation.obstacle, str(compiled.specialisation.obstacle)
    return compiled.facts


def arguments_for(facts, given=None, seed=0):
    """`given` maps names of tensors, scalars and dynamic sizes to values. The rest are made as `tile-lint run` does."""
    kernel, given = facts.kernel, given or {}
    arrays = {tensor: given[tensor.name] for tensor in tensors_of(kernel) if tensor.name in given}
    stated = {variable: given[variable.name] for variable in free_variables(kernel) if variable.name in given}
    scalars = host_values(facts, choose_scalars(kernel, sizes_from(arrays, stated)))
    return generate(kernel, scalars, {t: tensor_bytes(t, array, scalars) for t, array in arrays.items()}, seed)


def interpreted(text, given=None, **options):
    """Every tensor after running the tile code, as arrays by name."""
    facts = facts_of(text, **options)
    arguments = arguments_for(facts, given)
    tensors = {**arguments.tensors, **interpret(facts, arguments).tensors}
    return {tensor.name: to_array(tensor, data, arguments.scalars) for tensor, data in tensors.items()}


def _tiles_taken(facts, arguments, launch):
    """For each block of the lowered launch, the tile code's block that it stands for, which `T.use_swizzle` changes."""
    swizzles = [stmt for stmt in statements(launch.body) if isinstance(stmt, BlockSwizzle)]
    reordered = reorder_blocks(launch, swizzles[-1]) if swizzles else launch
    frame, grid = block_frame(facts, arguments, reordered), sizes_of(launch.grid, arguments.scalars)
    for let in reordered.body[: len(reordered.body) - len(launch.body)]:
        frame.env[let.var] = evaluate(let.value, frame)
    return frame.full(sum(frame.env[name] * prod(grid[:axis]) for axis, name in enumerate(launch.block_vars))).ravel()


def assert_lowering_agrees(kernel, given=None, *, blocks=None, seed=0, **options):
    """Lowers a kernel (its text, or its `Facts`), and compares its threads' result with that of its tile code.

    It also raises `Fault` for a race, a deadlock, or a misaligned or out-of-range access. `blocks` limits each
    launch to that many.
    """
    from tile_compiler.cuda.compile import lower_to_threads

    facts = facts_of(kernel, **options) if isinstance(kernel, str) else kernel
    arguments, program = arguments_for(facts, given, seed), facts.of(lower_to_threads)

    def sample(code):
        return blocks and {each: spread(prod(sizes_of(each.grid, arguments.scalars)), blocks) for each in code.launches}

    chosen = sample(facts.kernel)
    chosen = chosen and {launch: _tiles_taken(facts, arguments, launch)[ids] for launch, ids in chosen.items()}
    before = interpret(facts, arguments, blocks=chosen)
    after = interpret(facts, arguments, program=program, blocks=sample(program.kernel))
    tolerance = tolerance_of(facts.kernel)
    differences = [
        compare(tensor, after.tensors[tensor], expected, arguments.scalars, tolerance, before.stored.get(tensor))
        for tensor, expected in before.tensors.items()
        if tensor in facts.kernel.params
    ]
    check = verdict("the tile code", differences, tolerance)
    assert check.status == "passed", check.detail
