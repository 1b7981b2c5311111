from sass121.flow.loops import Loop, nest_loops


def test_inner_loops_lie_in_the_body_of_outer_ones():
    edges = {0: [1], 1: [2], 2: [2, 3], 3: [1, 4], 4: [], 5: [0]}
    inner = Loop((2,), (2,), [2])
    assert nest_loops(0, edges.__getitem__) == [0, Loop((1, 2, 3), (1,), [1, inner, 3]), 4]


def test_a_loop_may_have_two_ways_in():
    first, loop = nest_loops(0, {0: [1, 2], 1: [2], 2: [1]}.__getitem__)
    assert (first, loop.headers, sorted(loop.body)) == (0, (1, 2), [1, 2])
