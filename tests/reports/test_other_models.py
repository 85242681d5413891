"""Reports on fits with predictors and on tests of calibrated items."""

import pandas as pd
import pytest

import mi_toolkit as mi
from mi_toolkit.reports.document import Table
from tests.estimators.test_explanatory import ITEMS, sample
from tests.reports.readers import read
from tests.reports.test_content import sections, words

BANK = pd.DataFrame(
    {"a": [1.1, 0.9, 1.3, 1, 1.2, 1], "b": [0, -1, 1, 0.5, -0.5, 0]}, [f"i{j}" for j in range(6, 0, -1)]
)


def rerun(found, **names):
    exec(found["Reproducing the results"][-1].text.rpartition("mi.report(")[0], names)
    return names


def tables(found):
    return {block.title: block.frame for blocks in found.values() for block in blocks if isinstance(block, Table)}


@pytest.mark.parametrize(
    "options",
    [
        {"model": "f =~ i1 + i2 + i3 + i4; f ~ x\ni2 ~ group  # DIF", "item_type": "2pl"},
        {"group": "group", "level": "scalar", "equal": "dif", "predictors": "x", "dif": {("i1", "i2"): "x"}},
        {"item_predictors": "place", "item_data": pd.DataFrame({"place": [0, 1, 2, 4]}, ITEMS)},
    ],
)
def test_a_fit_with_predictors_shows_its_coefficients_and_its_call(options):
    fit = mi.fit(sample(2), **{"model": ITEMS, "item_type": "rasch"} | options)
    found = sections(fit)
    (shown,) = (frame for title, frame in tables(found).items() if title.startswith("Coefficients"))
    assert shown["Estimate"].tolist() == fit.coefficients["estimate"].tolist()
    assert ("for DIF were held equal" in words(found["Methods"])) == ("equal" in options)
    again = rerun(found, data=sample(2), your_item_data=options.get("item_data"))
    pd.testing.assert_frame_equal(again["fit"].parameters, fit.parameters)


def test_calibrated_tests_show_their_items_and_their_call(tmp_path):
    data = mi.simulate(seed=2, groups=2, n=300, items=6, categories=2, covariate_dif={"i4": 1.0})
    data[BANK.index] -= 1
    options = {"method": "permutation", "draws": 99, "seed": 4, "items": ["i1", "i4"], "parameters": "difficulties"}
    tests = mi.calibrated_test(data, BANK, ["group", data["x"].rename("age")], **options)
    found = sections(tests)
    assert tables(found)["The items' parameters"]["b"].tolist() == BANK["b"].tolist()
    assert "99 permutations" in words(found["Methods"])
    assert "i4 works differently along age" in words(found["Findings"])
    again = rerun(found, data=data, your_item_parameters=BANK, your_series={"age": data["x"].rename("age")})
    pd.testing.assert_frame_equal(again["tests"].items, tests.items)

    fit = mi.fit(data, list(BANK.index), item_type="rasch", predictors="x", dif={"i4": "x"})
    written = read(mi.report([tests["group"], fit], tmp_path / "both.md"))
    assert {"Each item along group", "Coefficients of the model with predictors"} <= set(written.tables)
