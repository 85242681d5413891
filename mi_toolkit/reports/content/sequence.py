"""An invariance sequence."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from mi_toolkit.analyses.sequence import default_levels
from mi_toolkit.errors import InputError
from mi_toolkit.reports.content import fit as fits
from mi_toolkit.reports.content.calls import Script, changed
from mi_toolkit.reports.content.cells import departures
from mi_toolkit.reports.content.exploratory import factor_blocks, rotation_methods
from mi_toolkit.reports.content.part import Part, headed, joined, share, typeset
from mi_toolkit.reports.content.score_tests import covariate, score_test_content, score_test_notes
from mi_toolkit.reports.document import Block, Paragraph, Points, Section, Table
from mi_toolkit.results import wording
from mi_toolkit.results.exploratory import ExploratoryFit
from mi_toolkit.results.fit import Fit
from mi_toolkit.results.sequence import Sequence

_DISAGREE = "The rules disagree"
_EQUAL = {
    "strict": "strict (equal thresholds, loadings, intercepts and residual variances)",
    "scalar": "scalar (equal thresholds, loadings and intercepts)",
    "metric": "metric (equal thresholds and loadings)",
    "threshold": "threshold (equal thresholds)",
    "configural": "configural (the same structure, and no equalities)",
}
_EQUAL_ITEMS = _EQUAL | {"scalar": "scalar (equal items)", "metric": "metric (equal slopes)"}


def sequence_part(sequence: Sequence, script: Script) -> Part:
    test, fit, *remarks = (typeset(finding) for finding in sequence.findings if not finding.startswith(_DISAGREE))
    if len(set(sequence.retained.values())) == 1:  # what the level permits need not be said twice
        fit = f"{fit.partition('. ')[0]}."
    linked = [sequence.fits[level] for level in ("scalar", "strict") if level in sequence.fits]
    linked = [each for each in linked if each.has_means]
    findings = [
        ("In short", _verdict(sequence, linked)),
        ("Tests", test),
        ("Fit indices", " ".join([fit, *remarks])),
        ("Groups", _group_findings(sequence)),
    ]
    sections, methods, notes = [], _methods(sequence), list(sequence.notes)
    if "configural" in sequence.fits:
        own_fit = fits.own_fit_blocks(sequence["configural"], sequence.limits.rmsea_limit)
        sections.append(Section("Each group's own fit", own_fit))
    levels = _sequence_blocks(sequence)
    sections.append(Section("The invariance sequence", levels))
    explored = linked[0] if linked and _supporting(sequence) else next(reversed(sequence.fits.values()), None)
    # Estimates have no theta view beside a negative residual variance, though the tests stand.
    try:
        if isinstance(explored, ExploratoryFit):
            findings.append(("Factors", " ".join(explored.findings)))
            sections.append(Section("The rotated factors", factor_blocks(explored, fits.model_name(explored))))
            methods += f" {rotation_methods(explored)}"
        if linked and sequence.parameter_table.linear and not isinstance(linked[0], ExploratoryFit):
            finding, blocks, how = departures(linked[0])
            findings, methods = [*findings, ("Items", finding)], f"{methods} {how}"
            sections.append(Section("Items that stand out", blocks))
        sections.append(Section("Latent means", _means_blocks(sequence, linked)))
        for level in (level for level in sequence.fits if level in ("configural", *sequence.retained.values())):
            levels.append(fits.parameter_table(sequence[level], f"Parameters of the {level} model"))
    except InputError as error:
        notes.append(f"Some estimates are left out. {error}")
    own = changed(sequence.limits)
    if tests := sequence.score_tests:
        headline, section, how = score_test_content(tests)
        findings, sections, methods = [*findings, headline], [*sections, section], f"{methods} {how}"
        notes = [*(note for note in notes if note not in tests.notes), *score_test_notes(tests)]
        own["covariates"] = [covariate(tests[name]) for name in tests]
    if tuple(sequence) != default_levels(sequence.options.has_scales):
        own = {"levels": list(sequence)} | own
    return Part(
        sequence.responses,
        sequence.options,
        list(sequence.fits.values()),
        findings,
        sections,
        methods,
        script.call("sequence", sequence.options, **own),
        notes,
        members={f'["{level}"]': fit for level, fit in sequence.fits.items()},
    )


def _supporting(sequence: Sequence) -> list[str]:
    """The rules that retain a level at which means are comparable."""
    return [rule for rule, level in sequence.retained.items() if level in ("scalar", "strict")]


def _verdict(sequence: Sequence, linked: list[Fit]) -> str:
    rules, count = _supporting(sequence), len(sequence.responses.groups.labels)
    across = f"across the {'two' if count == 2 else count} groups"
    if not sequence.has_fit_rule:
        return (
            f"The tests {'support' if rules else 'do not support'} comparing scores {across}; the fit rule does not "
            "apply."
        )
    if not rules or not linked:
        return f"Neither the tests nor the fit indices support comparing latent means or sum scores {across}."
    freed = ", once the items named in the methods are freed" * bool(fits.exemptions(linked[0]))
    if len(rules) == 2:
        return f"Both the tests and the fit indices support comparing latent means {across}{freed}."
    yes, no = ("tests", "fit indices")[:: 1 if rules == ["test"] else -1]
    return f"The {yes} support comparing latent means {across}{freed}, but the {no} do not."


def _group_findings(sequence: Sequence) -> str:
    rows, count, sentences = sequence.stand_out, len(sequence.responses.groups.labels), []
    if misfits := rows["group"][rows["measure"] == "rmsea"].tolist():
        where = share(count, count) if len(misfits) == count else joined(misfits, 6)
        sentences.append(f"Fitted to each group alone, the model misses the RMSEA limit in {where}.")
    if outsized := rows["group"][rows["measure"] == "share"].unique().tolist():
        sentences.append(f"A far larger part of the non-invariance than elsewhere lies in {joined(outsized, 6)}.")
    return " ".join(sentences) or "No group stands out." * (count > 2)


def _sequence_blocks(sequence: Sequence) -> list[Block]:
    table, limits = sequence.table, sequence.limits
    # The printed rows carry the boundary marks, and end early with a remark where there are no numbers.
    levels = _labelled(table, *sequence.fit_rows())
    steps = _labelled(table.iloc[:-1], *sequence.step_rows())
    first = {"label": "Level", "n_parameters": "Parameters", "loglik": "Log-likelihood"}
    test, indices = "Δχ²" if sequence.estimator == "wlsmv" else "LR χ²", bool(table["rmsea"].notna().any())
    changes = {"diff_chi2": test, "diff_df": "df", "diff_p": "p", "diff_cfi": "ΔCFI", "diff_rmsea": "ΔRMSEA"}
    formats: dict[Hashable, int | str] = {**fits.FORMATS, test: 2, "ΔCFI": 4, "ΔRMSEA": 4}
    blocks: list[Block] = [
        Paragraph(
            "Each level holds more parameters equal across the groups than the one below it, and is tested against "
            f"that one. {_retained_sentence(sequence)}"
        ),
        Table(
            "Fit of each level",
            headed(levels, first | fits.INDICES | {"remark": "Remark"}),
            typeset(sequence.caption) + f" Bold: above the limit of {limits.rmsea_limit:g}." * indices,
            formats,
            marked={"RMSEA": table["rmsea"] > limits.rmsea_limit},
        ),
        Table(
            "Steps between the levels",
            headed(steps, {"label": "Step"} | changes | {"rmsea_d": "RMSEA(D)", "remark": "Remark"}),
            typeset(
                f"Bold: fails its rule (p < {limits.alpha:g}, ΔCFI < −{-limits.diff_cfi_limit:g} or ΔRMSEA > "
                f"{limits.diff_rmsea_limit:g}). RMSEA(D) is the RMSEA of the difference in χ²."
                if indices
                else f"Bold: p < {limits.alpha:g}."
            ),
            formats,
            marked={
                "p": steps["diff_p"] < limits.alpha,
                "ΔCFI": steps["diff_cfi"] < limits.diff_cfi_limit,
                "ΔRMSEA": steps["diff_rmsea"] > limits.diff_rmsea_limit,
            },
        ),
    ]
    return blocks + _contribution_blocks(sequence, test)


def _labelled(table: pd.DataFrame, header: list[str], rows: list[list[str]]) -> pd.DataFrame:
    remarks = [row[-1] if len(row) < len(header) else None for row in rows]
    table = table.assign(label=[row[0] for row in rows], remark=remarks)
    for prefix in ("", "diff_"):
        table.loc[table[f"{prefix}df"] == 0, [f"{prefix}chi2", f"{prefix}p"]] = np.nan
    return table


def _retained_sentence(sequence: Sequence) -> str:
    test, fit = (f"{level} invariance" if level else "no level" for level in sequence.retained.values())
    if not sequence.has_fit_rule:
        return f"The test rule retains {test}."
    if test == fit:
        return f"Both rules retain {test}."
    why = [typeset(finding) for finding in sequence.findings if finding.startswith(_DISAGREE)]
    return " ".join([f"The test rule retains {test}, and the fit rule {fit}.", *why])


def _contribution_blocks(sequence: Sequence, test: str) -> list[Block]:
    parts, levels, stand_out = sequence.contributions, list(sequence), sequence.stand_out
    if len(parts) < 3 or parts.empty:
        return []
    steps = {level: (f"Part of the step's {test}", f"{level} vs {levels[levels.index(level) + 1]}") for level in parts}
    outsized = stand_out[stand_out["measure"] == "share"]
    table = Table(
        "Each group's part of each step",
        headed(parts, {"group": "Group", **steps}),
        "Parts add up to the step's statistic, and grow with a group's sample size. Bold: far more than its share.",
        digits=1,
        marked={name: parts.index.isin(outsized["group"][outsized["level"] == level]) for level, name in steps.items()},
        supplement=len(parts) > 30,
    )
    points = [] if outsized.empty else [s for s in sequence.group_findings if "configural RMSEA" not in s]
    return [Points(points), table]


def _means_blocks(sequence: Sequence, linked: list[Fit]) -> list[Block]:
    rules = _supporting(sequence)
    if rules and sequence.estimator == "cml":
        return [Paragraph("Conditional ML gives no latent means; marginal ML does.")]
    if not rules or not linked:
        return [
            Paragraph(
                "The sequence does not support a comparison of latent means under full invariance, so none is given "
                "here. Partial invariance, alignment or a set of comparable groups may still support one."
            )
        ]
    fit = linked[0]
    support = (
        "Both rules support"
        if len(rules) > 1
        else f"{'Only the' if sequence.has_fit_rule else 'The'} {rules[0]} rule supports"
    )
    opening = Paragraph(f"{support} a comparison of latent means. {fits.means_sentence(fit.means, fit.reference)}")
    return [opening, *fits.means_blocks(fit.means, f"the {fit.level} model", fit.reference)]


def _methods(sequence: Sequence) -> str:
    limits, fitted = sequence.limits, list(sequence.fits.values())
    tests = "Each was estimated by WLSMV, and compared with the next by a scaled and shifted difference test."
    corrected = ", corrected for the design (Rao & Scott, 1984; Lumley & Scott, 2014)"
    corrected *= sequence.responses.sampling.design.complex
    if sequence.estimator == "ml":
        tests = (
            "Each was estimated by ML, which gave the estimates and the likelihood-ratio (LR) tests"
            f"{corrected}, and by WLSMV, which gave the χ² and fit "
            "indices."
        )
    probit = sequence.options.has_scales
    if (source := sequence.chi2_source) != "WLSMV":
        tests = (
            f"Each was estimated by {wording.ESTIMATORS[sequence.estimator]}, and compared with the next by a "
            f"likelihood-ratio (LR) test{corrected}.{f' The χ² and fit indices are from {source}.' * bool(source)}"
        )
    fit_rule = (
        f"The fit rule retains the tightest level with RMSEA ≤ {limits.rmsea_limit:g} from which every testable step "
        f"down has ΔCFI ≥ {limits.diff_cfi_limit:g} and ΔRMSEA ≤ {limits.diff_rmsea_limit:g}"
        f"{'' if changed(limits).keys() - {'alpha'} else ' (after Rutkowski & Svetina, 2017)'}."
    )
    sentences = [
        f"The levels of invariance were {joined([(_EQUAL if probit else _EQUAL_ITEMS)[level] for level in sequence])}.",
        tests,
        *(fits.identification(fit) for fit in fitted[:1]),
        *(fits.exemptions(fit) for fit in fitted[:1]),
        f"The test rule retains the tightest level from which every testable step down has p ≥ {limits.alpha:g}.",
        fit_rule * sequence.has_fit_rule,
        "RMSEA(D) follows Savalei, Brace and Fouladi (2023)." * bool(sequence.table["rmsea_d"].notna().any()),
        "Scalar invariance permits comparing latent means, and strict invariance sum scores too (Tse, Lai & Zhang, "
        "2024)."
        if probit
        else "Equal items permit comparing both latent means and sum scores.",
    ]
    return typeset(" ".join(filter(None, sentences)))
