"""`mi.scale_summary`."""

from mi_toolkit.analyses import psychometrics
from mi_toolkit.api.setup import require_fit, working
from mi_toolkit.errors import require_whole
from mi_toolkit.results.fit import Fit
from mi_toolkit.results.scale_summary import ScaleSummary


def scale_summary(fit: Fit, seed: int = 0) -> ScaleSummary:
    """Dimensionality, the pooled model, reliability and item-test correlations.

    seed: for the parallel analysis.

    Each group's omega and EAP reliability come from the fit's parameters, so a configural fit gives each group's own.
    Raises `ConvergenceError` if the pooled model does not converge.
    """
    require_fit(fit, "scale_summary")
    require_whole("seed", seed, 0)
    with working():
        return psychometrics.scale_summary(fit, seed)
