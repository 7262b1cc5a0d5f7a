"""A pickle holds the same versioned state as a model file, and any Python objects beside it.

Whoever opens a pickle trusts it, so its state is not checked. Pickles refer to the functions
whose names start with `restore`, so none of them may move or be renamed.
"""

import copyreg
import inspect
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from mercer._estimators.base import RowEstimator
from mercer._estimators.fields import Sometimes, State, attribute_names, read_fields, write_fields
from mercer.io._format import FORMAT, require_known_format, serializer_named, serializer_of
from mercer.io._migrations import define_old_modules, dropped_keys, migrated, split_old_attributes
from mercer.io._serializers import EstimatorSerializer, Serializer

define_old_modules()


def reduce(value: Any) -> tuple[Any, ...]:
    """Return what pickle stores of a `Versioned` object, which may be of a user's subclass."""
    kind = type(value)
    own = next(each for each in kind.__mro__ if each.__module__.startswith("mercer."))
    if kind is own and (serializer := serializer_of(kind)):
        return _reduce_own(value, serializer)
    if isinstance(value, RowEstimator):
        return _reduce_subclass(value, own)
    if own.__name__ == "TableEncoder":
        return _reduce_encoder_subclass(value, own)
    return _reduce_as_usual(kind, value.__getstate__())


def _reduce_as_usual(kind: type, attributes: object) -> tuple[Any, ...]:
    return copyreg.__newobj__, (kind,), attributes  # type: ignore[attr-defined]


def restore(name: str, version: int, state: State, others: State) -> Any:
    """Return the pickled object of one of mercer's own classes."""
    require_known_format(version, f"This pickled {name}")
    serializer = serializer_named(name)
    value = serializer.rebuild(migrated(serializer.kind, state, version))
    vars(value).update(others)
    return value


def _reduce_own(value: Any, serializer: Serializer) -> tuple[Any, ...]:
    state, others = serializer.describe(value), {}
    if isinstance(serializer, EstimatorSerializer):
        saved = [*state["params"], *attribute_names(serializer.fields).values()]
        others = _without(vars(value), [*saved, *(f"_{key}" for key in state)])
    return restore, (serializer.tag, FORMAT, state, others)


def restore_subclass(kind: type[RowEstimator], version: int, state: State) -> RowEstimator:
    """Return a fitted object of a user's subclass. Pickle then gives it its other attributes."""
    require_known_format(version, f"This pickled {kind.__name__}")
    estimator = object.__new__(kind)  # The subclass may have any constructor.
    estimator.__dict__.update(state["params"])
    write_fields(kind._saved, estimator, migrated(kind, state, version)["fitted"])
    return estimator


def _reduce_subclass(estimator: RowEstimator, base: type) -> tuple[Any, ...]:
    """Put the fitted state in its saved form, and leave the rest to the usual protocol."""
    kind, attributes = type(estimator), estimator.__getstate__()
    names = attribute_names(kind._saved)
    present = [key for key, name in names.items() if name in vars(estimator)]
    if not (isinstance(attributes, dict) and _is_whole_fit(kind, present)):
        return _reduce_as_usual(kind, attributes)
    params = {
        key: attributes[key] for key in inspect.signature(base).parameters & attributes.keys()
    }
    state = {"params": params, "fitted": read_fields(kind._saved, estimator)}
    return restore_subclass, (kind, FORMAT, state), _without(attributes, names.values())


def restore_encoder_subclass(kind: Any, version: int, state: State) -> Any:
    encoder = object.__new__(kind)
    encoder.__dict__.update(vars(restore("TableEncoder", version, state, {})))
    return encoder


def _reduce_encoder_subclass(encoder: Any, base: type) -> tuple[Any, ...]:
    plain = base()
    plain.__dict__.update(encoder.__getstate__())
    _, (_, version, state, others) = reduce(plain)
    return restore_encoder_subclass, (type(encoder), version, state), others


def set_attributes(estimator: RowEstimator, attributes: State) -> None:
    """Set a subclass's pickled attributes. If a whole fit is among them, it is from format 1."""
    kind = type(estimator)
    with suppress(KeyError):  # The subclass has set only some fitted attributes, by its own code.
        keys = [key for key, field in kind._saved.items() if field.is_saved]
        fitted, others = split_old_attributes(attributes, [*keys, *dropped_keys(kind)])
        state = migrated(kind, {"params": others, "fitted": fitted}, 1)
        if _is_whole_fit(kind, state["fitted"]):
            attributes = restore_subclass(kind, FORMAT, state).__dict__
    estimator.__dict__.update(attributes)


def _is_whole_fit(kind: type[RowEstimator], keys: Iterable[str]) -> bool:
    """Return whether these keys are all that a fit sets."""
    missing = _without(dict(kind._saved), keys).values()
    return bool(keys) and all(isinstance(each, Sometimes) or not each.is_saved for each in missing)


def _without(attributes: State, names: Iterable[str]) -> State:
    left_out = set(names)
    return {name: value for name, value in attributes.items() if name not in left_out}
