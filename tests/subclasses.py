"""A user's subclass of every estimator, such as `MySVC`. Pickled fixtures name this module."""

import mercer


def __getattr__(name):
    if not name.startswith("My"):
        raise AttributeError(name)
    kind = type(name, (getattr(mercer, name.removeprefix("My")),), {"__module__": __name__})
    return globals().setdefault(name, kind)
