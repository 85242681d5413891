"""Marginal maximum likelihood for several factors."""

from collections.abc import Sequence

from mi_toolkit.data.responses import Responses
from mi_toolkit.errors import InputError
from mi_toolkit.estimators.solve import Near, Outcome
from mi_toolkit.model.direction import Sketch
from mi_toolkit.model.model import Model


def estimate(responses: Responses, models: Sequence[Model], rough: Sketch, near: Near | None = None) -> list[Outcome]:
    raise InputError('ML fits one factor. Use estimator="wlsmv" for this model.')
