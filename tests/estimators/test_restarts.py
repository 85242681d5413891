"""The multiple-choice model's likelihood has several maxima."""

import mi_toolkit as mi


def test_further_starts_find_a_higher_maximum():
    data = mi.simulate(groups=1, n=1500, items=8, item_type="mcm", seed=1)
    items = [f"i{j}" for j in range(1, 9)]
    single = mi.fit(data, items, item_type="mcm", start={"s": -1.0})  # the user's start is the only one
    assert mi.fit(data, items, item_type="mcm").solution.value.sum() > single.solution.value.sum() + 1
