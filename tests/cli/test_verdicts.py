from tests.support import check, problems

FACTORY = """
{above}
@tilelang.jit
def stage(size{default}):
    @T.prim_func
    def kernel(x: T.Tensor((size,), "float32")):
        with T.Kernel(1, threads=128):
            tile = T.alloc_shared((size,), "float32")  {comment}
            T.copy(x, tile)
            for i in T.Parallel(size):
                x[i] = tile[{index}]

    return kernel
"""


def factory(above="", default="", comment="", index="size - 1 - i"):
    return FACTORY.format(above=above, default=default, comment=comment, index=index)


def test_a_finding_names_the_arguments_that_trigger_it():
    (found,) = problems(factory(above="# <typecheck> size=128\n# <typecheck> size=100000"))
    assert found.rule == "shared-memory-limit" and found.message.endswith("(With `size=100000`.)")


def test_only_what_holds_for_any_arguments_is_an_error_in_a_library():
    assert [found.rule for found in problems(factory(index="i, 0"))] == ["rank-mismatch"]
    sampled = factory(index="99999").replace("alloc_shared", "alloc_fragment")
    (found,) = [f for f in check(sampled).findings if f.rule == "out-of-bounds"]
    assert found.severity == "hint" and "sampled `size=" in found.message


def test_autotune_configs_that_fail_are_a_hint_unless_all_do():
    def tuned(*sizes):
        return factory(above=f"@tilelang.autotune(configs={[{'size': size} for size in sizes]})")

    (hint,) = [f for f in check(tuned(128, 256, 100000)).findings if f.rule == "autotune-config"]
    assert hint.severity == "hint" and hint.message.startswith("1 of ") and "size=100000" in hint.message
    assert problems(tuned(128, 256, 100000)) == []
    assert [found.rule for found in problems(tuned(100000, 200000))] == ["shared-memory-limit"]


def test_suppressions():
    def rules(size, comment):
        return [found.rule for found in problems(factory(default=f"={size}", comment=comment))]

    assert rules(100000, "# tile-lint: ignore[shared-memory-limit]") == []
    assert rules(100000, "# big on purpose  # tile-lint: ignore") == []
    assert rules(100000, "# tile-lint: ignore[parallel-race]") == ["shared-memory-limit", "unused-ignore"]
    assert rules(128, "# tile-lint: ignore[shared-memory-limit]") == ["unused-ignore"]
    assert rules(100000, '; note = "# tile-lint: ignore[shared-memory-limit]"') == ["shared-memory-limit"]
    (found,) = problems(factory(default="=128", comment="# tile-lint: ignore[paralel-race]"))
    assert "Did you mean `parallel-race`?" in found.message


def test_a_mistake_in_another_files_macro_is_shown_at_the_call():
    helper = """
        import tilelang.language as T

        @T.macro
        def reset(tile):
            tile[0, 0] = 0
    """
    kernel = """
        from helpers import reset

        @T.prim_func
        def kernel(x: T.Tensor((8,), "float32")):
            with T.Kernel(1, threads=1):
                reset(x)
    """
    (found,) = problems(kernel, modules={"helpers.py": helper})
    assert (found.rule, found.span.path, found.span.line) == ("rank-mismatch", "/project/kernel.py", 9)
    assert (found.related[0].span.path, found.related[0].span.line) == ("/project/helpers.py", 6)
    silenced = helper.replace("= 0", "= 0  # tile-lint: ignore[rank-mismatch]")
    assert problems(kernel, modules={"helpers.py": silenced}) == []
