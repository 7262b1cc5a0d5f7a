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
from mercer._tables.table_encoder import TableEncoder
from mercer.io._format import FORMAT, OWN_CLASSES, require_known_format
from mercer.io._migrations import define_old_classes, dropped_keys, migrated, split_old_attributes
from mercer.io._serializers import EstimatorSerializer


def restore(name: str, version: int, state: State, others: State) -> Any:
    """Return the pickled object of one of mercer's own classes."""
    require_known_format(version, f"This pickled {name}")
    serializer = OWN_CLASSES[name]
    value = serializer.rebuild(migrated(serializer.kind, state, version))
    vars(value).update(others)
    return value


def _reduce(value: Any) -> tuple[Any, ...]:
    name = type(value).__name__
    serializer, others = OWN_CLASSES[name], {}
    state = serializer.describe(value)
    if isinstance(serializer, EstimatorSerializer):
        saved = [*state["params"], *attribute_names(serializer.fields).values()]
        others = _without(vars(value), [*saved, *(f"_{key}" for key in state)])
    return restore, (name, FORMAT, state, others)


def restore_subclass(kind: type[RowEstimator], version: int, state: State) -> RowEstimator:
    """Return a fitted object of a user's subclass. Pickle then gives it its other attributes."""
    require_known_format(version, f"This pickled {kind.__name__}")
    estimator = object.__new__(kind)  # The subclass may have any constructor.
    estimator.__dict__.update(state["params"])
    write_fields(kind._saved, estimator, migrated(kind, state, version)["fitted"])
    return estimator


def _reduce_subclass(estimator: RowEstimator) -> tuple[Any, ...]:
    """Put the fitted state in its saved form, and leave the rest to the usual protocol."""
    kind, attributes = type(estimator), estimator.__getstate__()
    names = attribute_names(kind._saved)
    present = [key for key, name in names.items() if name in vars(estimator)]
    if not (isinstance(attributes, dict) and _is_whole_fit(kind, present)):
        return copyreg.__newobj__, (kind,), attributes  # type: ignore[attr-defined]
    base = next(each for each in kind.__mro__ if each.__module__.startswith("mercer."))
    params = {
        key: attributes[key] for key in inspect.signature(base).parameters & attributes.keys()
    }
    state = {"params": params, "fitted": read_fields(kind._saved, estimator)}
    return restore_subclass, (kind, FORMAT, state), _without(attributes, names.values())


def restore_encoder_subclass(kind: type[TableEncoder], version: int, state: State) -> TableEncoder:
    encoder = object.__new__(kind)
    encoder.__dict__.update(vars(restore(TableEncoder.__name__, version, state, {})))
    return encoder


def _reduce_encoder_subclass(encoder: TableEncoder) -> tuple[Any, ...]:
    base: Any = TableEncoder()
    base.__dict__.update(encoder.__getstate__())
    _, (_, version, state, others) = _reduce(base)
    return restore_encoder_subclass, (type(encoder), version, state), others


def _set_attributes(estimator: RowEstimator, attributes: State) -> None:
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


def register(exported: Iterable[object]) -> None:
    """Let the estimators among the package's exports be saved, and make pickles versioned."""
    for kind in exported:
        if isinstance(kind, type) and issubclass(kind, RowEstimator):
            OWN_CLASSES[kind.__name__] = EstimatorSerializer(kind, kind._saved, kind._check_saved)
    for serializer in OWN_CLASSES.values():
        copyreg.pickle(serializer.kind, _reduce)
    # copyreg matches exact classes only, so these methods serve users' subclasses.
    RowEstimator.__reduce__ = _reduce_subclass  # type: ignore[method-assign, assignment]
    RowEstimator.__setstate__ = _set_attributes
    TableEncoder.__reduce__ = _reduce_encoder_subclass  # type: ignore[method-assign, assignment]
    define_old_classes()
