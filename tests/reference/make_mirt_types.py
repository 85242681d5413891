"""Runs exported scripts in mirt, and aligns mirt's configural estimates with sirt. From the repository's root:

    python -m tests.reference.make_mirt_types --rscript PATH/TO/Rscript

mirt_types.json has `exports.<case>`, with a checksum of the script's code and data as they were run and mirt's
`loglik` and `n_parameters` by level; and `alignment`, sirt's means and variances for the 2PL data of `for_alignment`.
"""

import argparse
import hashlib
import json
import re
import subprocess
import tempfile
from pathlib import Path

import mi_toolkit as mi
from tests.support import ITEMS, REFERENCE

STORED = REFERENCE / "mirt_types.json"
COLLECT = """
source("mirt.R")
found <- lapply(fits, function(fit) list(loglik = fit@Fit$logLik, n_parameters = extract.mirt(fit, "nest")))
"""
ALIGN = """
data <- read.csv("data.csv")
items <- lapply(split(data[-1] - 1, data$group), function(part) {
  mirt::coef(mirt::mirt(part, 1, "2PL", TOL = 1e-7, verbose = FALSE), simplify = TRUE)$items
})
column <- function(name) t(sapply(items, function(each) each[, name]))
weights <- matrix(sqrt(table(data$group)), length(items), ncol(data) - 1)
aligned <- sirt::invariance.alignment(column("a1"), column("d"), wgt = weights, eps = 0.01)$pars
found <- list(means = aligned$alpha0, variances = aligned$psi0^2)
"""
MIXED = dict(zip(ITEMS, ["2pl", "gpcm", "nominal", "graded_logit", "3plu", "gpcm"], strict=True))
TWO = {"a": ITEMS[:4], "b": ITEMS[3:]}


def data_for(item_type, **options):
    return mi.simulate(item_type=item_type, n=700, means=[0, 0.4], variances=[1, 1.3], missing=0.02, seed=3, **options)


def fit(item_type, group="group", **options):
    level = {"level": "scalar"} if group else {}
    return mi.fit(data_for(item_type, weights=0.4), ITEMS, group, item_type=item_type, **level | options)


def two_factors():
    loadings = [[1.5, 0], [1.2, 0], [1.8, 0], [1, 0.8], [0, 1.5], [0, 1.7]]
    data = data_for("graded_logit", loadings=loadings, correlations=0.4)
    return mi.fit(data, TWO, "group", level="scalar", item_type="graded_logit")


def for_alignment():
    moments = {"n": [900, 1200, 1000, 1500], "means": [0, 0.5, -0.4, 0.2], "variances": [1, 1.4, 0.8, 1]}
    return mi.simulate(item_type="2pl", items=8, dif={"i2": {"g3": 0.8}, "i5": {"g2": -0.6}}, seed=1, **moments)


CASES = {
    "2pl": lambda: mi.sequence(data_for("2pl"), ITEMS, "group", item_type="2pl"),
    "nominal": lambda: mi.sequence(data_for("nominal"), ITEMS, "group", item_type="nominal"),
    "one_group": lambda: fit("1pl", None),
    "partial": lambda: fit("gpcm", free=["i2", "i3|t3"]),
    "weights": lambda: fit("graded_logit", design=mi.Design(weight="weight"), reference="g2"),
    "two_factors": two_factors,
    "4pl": lambda: fit("4pl", None, constraints={"loadings": "a"}),
    "mixed": lambda: fit(MIXED),
    "3pl_configural": lambda: fit("3pl", level="configural"),
    **{name: lambda name=name: fit(name) for name in ("rasch", "3pl", "pcm", "rsm", "grsm")},
}


def written(result, folder):
    """A checksum of the export, without the estimates, whose last digits depend on the machine."""
    exported = mi.export(result, folder=folder)
    code = re.sub(r"(?m)^#.*$|[-+.\de]+(?=,p\d+,)", "", exported.scripts["mirt.R"])
    return hashlib.sha256((code + (Path(folder) / exported.data_file).read_text()).encode()).hexdigest()


def run(rscript, code, folder):
    store = 'jsonlite::write_json(found, "found.json", auto_unbox = TRUE, digits = 8)'
    subprocess.run([rscript, "-e", code + store], cwd=folder, check=True)
    return json.loads((Path(folder) / "found.json").read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rscript", required=True)
    rscript, exports = parser.parse_args().rscript, {}
    with tempfile.TemporaryDirectory() as folder:
        for name, case in CASES.items():
            exports[name] = {"checksum": written(case(), folder), "levels": run(rscript, COLLECT, folder)}
        for_alignment().to_csv(Path(folder) / "data.csv", index=False)
        STORED.write_text(json.dumps({"exports": exports, "alignment": run(rscript, ALIGN, folder)}, indent=1) + "\n")
