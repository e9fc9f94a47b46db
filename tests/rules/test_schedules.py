from tests.rules.neighbours import assert_neighbours, cases

KERNEL = """
    with T.Kernel(1, threads=128):
        s = T.alloc_shared((64, 128), "float16")
        f = T.alloc_fragment((64, 128), "float32")
        take, give = T.WSSync.producer_acquire("rows"), T.WSSync.producer_commit("rows")
        wait, free = T.WSSync.consumer_wait("rows"), T.WSSync.consumer_release("rows")
        roles = [T.WSRole("in", warps_lo=0, warps_hi=1, max_nreg=40), T.WSRole("out", warps_lo=4, warps_hi=8)]
        steps = T.WSScope("loop", {"in": [take, "load", give], "out": [wait, "read", free, "store"]})
        root = T.WSScope(T.WSScope.ROOT, {"in": ["loop"], "out": ["loop"]})
        T.annotate_ws_schedule(T.WSSchedule(8, roles, [T.WSPipeline("rows", [s], 2)], [steps, root]))  # !
        for k in T.serial(1, 4, annotations={T.WSID: "loop"}):
            T.copy(H[k * 64, 0], s, annotations={T.WSID: "load"})
            T.copy(s, f, annotations={T.WSID: "read"})
            with T.ws_op("store"):
                T.copy(f, Y[k * 64, 0])
"""


def changed(right, wrong):
    assert right in KERNEL
    return KERNEL.replace(right, f"«{wrong}|{right}»")


@cases(
    read_after_the_release=changed('"read", free', 'free, "read"'),
    never_committed=changed(", give]", "]"),
    misspelt_pipeline=changed('consumer_wait("rows")', 'consumer_wait("row")'),
    statement_left_out=changed(', "store"]', "]"),
    statement_without_an_id=changed(', annotations={T.WSID: "read"}', ""),
    produced_twice_as_often=changed("give]", "give, take, give]"),
    two_budgets_in_one_warp_group=changed("warps_lo=4", "warps_lo=2"),
    role_never_enters=changed('{"in": ["loop"], ', "{"),
    store_in_both_roles=changed("give]", 'give, "store"]'),
    fragment_handed_over=changed("[s], 2", "[f], 2"),
)
def test_invalid_schedule(text):
    assert_neighbours("invalid-schedule", text)


def test_roles_that_wait_for_each_other_hang():
    text = (
        KERNEL.replace("[s], 2)]", '[s], 2), T.WSPipeline("back", [], 1)]')
        .replace('"in": [take, "load", give]', '"in": [«*back, |»take, "load", give«|, *back»]')
        .replace('"store"]})', '"store", T.WSSync.producer_acquire("back"), T.WSSync.producer_commit("back")]})')
        .replace("roles = ", 'back = T.WSSync.consumer_wait("back"), T.WSSync.consumer_release("back"); roles = ')
    )
    assert "The schedule hangs" in assert_neighbours("invalid-schedule", text).message
