"""The results of a fit's score tests, along one covariate or several."""

from collections.abc import Sequence
from dataclasses import dataclass

from mi_toolkit.inference.score.covariate import Covariate
from mi_toolkit.inference.score.items import Tested
from mi_toolkit.inference.score.statistics import Statistic
from mi_toolkit.results import text, wording
from mi_toolkit.results.covariate_test import CovariateTest, CovariateTests
from mi_toolkit.results.fit import Fit


@dataclass(frozen=True, eq=False, repr=False)
class ScoreTest(CovariateTest):
    """Whether items work differently along one covariate, which items, and where."""

    fit: Fit
    _covariate: Covariate
    _statistic: Statistic
    _chosen_by_type: bool
    classical: bool
    parameters: tuple[str, ...]  # the kinds tested
    alpha: float
    seed: int
    _tested: Tested

    @property
    def n(self) -> int:
        return int(self.fit.solution.responses.sampling.frequency @ (self._covariate.rank >= 0))

    @property
    def n_missing(self) -> int:
        """Respondents of the fit who lack the covariate."""
        return int(self.fit.solution.responses.sampling.sizes.sum()) - self.n

    @property
    def _item_names(self) -> Sequence[str]:
        return self.fit.solution.table.items

    def _heading(self, ending: str) -> str:
        fit = self.fit
        level = f"{fit.level} fit" if len(fit.groups) > 1 else "fit"
        return text.paragraph(
            f"{'Classical score' if self.classical else 'Score'} test{ending}: {' and '.join(self.parameters)} of the "
            f"{level} by {wording.ESTIMATORS[fit.estimator]}; {wording.sample_phrase(fit.solution.responses)}. "
            f"{wording.design_sentence(fit.solution.responses)}"
        )


class ScoreTests(CovariateTests[ScoreTest]):
    """Tests of a fit along several covariates. `tests["age"]` is one `ScoreTest`."""
