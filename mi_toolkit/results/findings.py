"""A sequence's findings in plain sentences."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mi_toolkit.errors import listing
from mi_toolkit.results.fit import Fit, fit_phrase
from mi_toolkit.results.rules import Limits, climb, retained
from mi_toolkit.results.text import p_phrase

_PERMITS = {
    "strict": "Latent means and variances may be compared across groups, and so may sum scores.",
    "scalar": "Latent means and variances may be compared across groups; sum scores may not.",
    "metric": "Latent variances and regression slopes may be compared across groups; means and sum scores may not.",
    "threshold": "The groups use the answer categories alike, but neither latent means nor sum scores may be compared.",
    "configural": "No equality across groups was shown to hold, so neither latent means nor sum scores may be "
    "compared.",
}


def has_fit_rule(fits: Mapping[str, Fit]) -> bool:
    """False where the item types or the estimator leave a level without fit indices."""
    return not any(fit.why_no_m2 for fit in fits.values()) and (
        not fits or any(fit.chi2_source for fit in fits.values())
    )


def verdicts(table: pd.DataFrame, fits: Mapping[str, Fit], limits: Limits) -> list[str]:
    """One sentence group for each rule, and one more if they disagree."""
    levels = retained(table, limits)
    rules = {
        "test": (f"every step has p >= {limits.alpha:g}", _test_reason(table, limits)),
        "fit": (
            f"RMSEA <= {limits.rmsea_limit:g}; every step has diff CFI >= {limits.diff_cfi_limit:g} and diff RMSEA <= "
            f"{limits.diff_rmsea_limit:g}",
            _fit_reason(table, limits, levels["fit"]),
        ),
    }
    sentences, applies = [], has_fit_rule(fits)
    for rule, (definition, reason) in rules.items():
        level = levels[rule]
        permits = "It supports no comparison of groups." if level is None else _permits(fits[level])
        sentences.append(f"The {rule} rule ({definition}) retains {level or 'no level'}{reason}. {permits}")
    if not applies:
        lacking = [level for level, fit in fits.items() if not fit.chi2_source]
        which = "" if len(lacking) == len(fits) else f" at the {' and '.join(lacking)} level{'s' * (len(lacking) > 1)}"
        sentences[1] = f"The fit rule cannot be applied, for want of fit indices{which} (see the notes)."
    if "configural" in levels.values() and "df" in (indices := fits["configural"].indices):
        sentences.append(f"The configural model's own fit: {fit_phrase(indices)}.")
    if table.index[-1] != "configural":
        subject = "Both rules take" if applies else "The test rule takes"
        sentences.append(f"{subject} {table.index[-1]} invariance for granted: no looser level was fitted.")
    if applies and levels["test"] != levels["fit"]:
        sentences.append(
            "The rules disagree, and the decision is yours. In large samples the tests also reject differences too "
            "small to matter, while the indices can overlook large differences in a few groups."
        )
    return sentences


def groups(stand_out: pd.DataFrame, table: pd.DataFrame, sizes: pd.Series, limits: Limits) -> list[str]:
    """`sizes` are the groups' respondents."""
    sentences, count, sample = [], len(sizes), (sizes / sizes.sum()).to_dict()
    for (level, measure), rows in stand_out.groupby(["level", "measure"], sort=False):
        if measure == "rmsea":
            names = listing((f"{row.group} ({row.value:.3f})" for row in rows.itertuples()), 30)
            sentences.append(
                f"Their own configural RMSEA is above {limits.rmsea_limit:g} ({len(rows)} of {count}): {names}."
            )
        else:
            parts = (
                f"{row.group} ({row.value:.1%} of it, {sample[row.group]:.1%} of the sample)"
                for row in rows.itertuples()
            )
            sentences.append(f"Far more than their share of {_step(table, level)}: {listing(parts, 30)}.")
    shares = "" if count < 3 else ", or carries far more than its share of a step"
    return sentences or [f"None: no group's own configural fit is known to miss the RMSEA limit{shares}."]


def _permits(fit: Fit) -> str:
    model = fit.solution.model
    # Without latent responses, the scalar level holds whole items equal, as the strict one does with them.
    level = "strict" if fit.level == "scalar" and not model.table.structure.has_scales else fit.level
    permits = _PERMITS[level]
    if fit.level == "scalar" and fit.estimator == "cml":
        sums = "Sum scores of the items that are held equal may be compared across groups"
        return f'{sums}. CML gives no latent means; estimator="ml" does.'
    if fit.level in ("scalar", "strict") and not fit.has_means:
        return "Too few items link the groups to identify latent means, so they may not be compared."
    if (
        fit.level != "configural"
        and (model.constraints.exempt & np.isin(model.table.kind, list(model.constraints.equal))).any()
    ):
        return (
            f"{_PERMITS['scalar' if fit.level == 'strict' else fit.level]} This is partial invariance: it rests on "
            "what free= left equal."
        )
    if level == "strict" and not fit.solution.responses.asked.all():
        return f"{permits} That holds for sums of the items that the groups have in common."
    return permits


def _step(table: pd.DataFrame, level: str) -> str:
    return f"the step from {table.index[table.index.get_loc(level) + 1]} to {level}"


def _test_reason(table: pd.DataFrame, limits: Limits) -> str:
    if (level := climb(table, limits.passes_test)[1]) is None:
        return _untested(table)
    if np.isnan(table.loc[level, "n_parameters"]):
        return f": the {level} model did not converge"
    return f": {_step(table, level)} has {p_phrase(table.loc[level, 'diff_p'])}"


def _fit_reason(table: pd.DataFrame, limits: Limits, kept: str | None) -> str:
    reached, level = climb(table, limits.passes_change)
    if reached and kept != reached[-1] and not np.isnan(rmsea := table.loc[reached[-1], "rmsea"]):
        return f": the {reached[-1]} model's RMSEA is {rmsea:.3f}"
    if level is None:
        return _untested(table)
    row = table.loc[level]
    if np.isnan(row["diff_cfi"]):
        return f": the {level if np.isnan(row['df']) else table.index[-1]} model did not converge"
    return f": {_step(table, level)} has diff CFI {row['diff_cfi']:.4f} and diff RMSEA {row['diff_rmsea']:.4f}"


def _untested(table: pd.DataFrame) -> str:
    return f": {_step(table, table.index[0])} is not testable" if table["diff_df"].iloc[0] == 0 else ""
