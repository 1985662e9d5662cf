"""Handing sample weights to a user's estimator, with or without scikit-learn's metadata routing."""

from inspect import signature
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, get_routing_for_object

from gapfit.errors import GapfitError


def last_step(estimator: Any) -> tuple[str, Any]:
    """The estimator that ends a pipeline, and the prefix of its parameters."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def weights_keyword(estimator: Any, is_routed: bool) -> str:
    """The argument of `fit` that takes the weights to the last step.

    Under routing the estimator, which must be a clone, is changed: where a step has not said
    whether it wants weights, the last one asks for them and the others decline.
    """
    prefix, last = last_step(estimator)
    parameters = signature(last.fit).parameters.values()
    if not any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        raise GapfitError(f"{type(last).__name__} takes no sample_weight: fit without it.")
    if not is_routed:
        return prefix + "sample_weight"
    if prefix:
        _settle_requests(estimator, last)
    alias = _requests(last).get("sample_weight") if prefix else None
    return alias if isinstance(alias, str) else "sample_weight"


def _settle_requests(step: Any, last: Any) -> None:
    if isinstance(step, Pipeline):
        for _, inner in step.steps:
            _settle_requests(inner, last)
    elif _requests(step).get("sample_weight", False) is None:
        step.set_fit_request(sample_weight=step is last)


def _requests(step: Any) -> dict[str, Any]:
    """What a step's `fit` asks for itself. A router may ask too, though a search does not."""
    routing = get_routing_for_object(step)
    if isinstance(routing, MetadataRouter) and (self_request := dict(routing).get("$self_request")):
        routing = self_request.router
    return dict(routing.fit.requests) if isinstance(routing, MetadataRequest) else {}
