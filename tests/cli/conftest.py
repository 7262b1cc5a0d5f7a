import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from mercer._cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Command:
    """Runs the command in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, *arguments):
        try:
            status = main([word for each in arguments for word in _words(each)])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *self._capsys.readouterr())

    def __call__(self, *arguments):
        result = self.run(*arguments)
        assert (result.status, result.err) == (0, "")
        return result.out

    def table(self, *arguments):
        return pd.read_csv(io.StringIO(self(*arguments)))

    def warning(self, *arguments):
        result = self.run(*arguments)
        assert result.status == 0, result.err
        assert all(line.startswith("warning: ") for line in result.err.splitlines())
        return result.err

    def error(self, *arguments):
        result = self.run(*arguments)
        assert result.status != 0
        assert result.out == ""
        [line] = result.err.splitlines()
        assert line.startswith("error: ")
        assert "-X dev" not in line
        return line


def _words(argument):
    return [str(argument)] if isinstance(argument, Path) else argument.split()


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


@pytest.fixture
def people(cli, rng):
    """Return a frame, and write it to people.csv."""
    count = 60
    frame = pd.DataFrame(
        {
            "city": rng.choice(["Zürich", "São Paulo", "New York"], count),
            "age": rng.integers(18, 80, count),
            "income": rng.normal(5000, 1500, count).round(2),
            "ratio": rng.normal(size=count).round(3),
        }
    )
    frame["label"] = np.where(frame.ratio + rng.normal(0, 0.4, count) > 0, "yes", "no")
    frame.to_csv("people.csv", index=False, lineterminator="\n")
    return frame


@pytest.fixture
def prices(people):
    """Return a frame, and write it to prices.csv."""
    frame = people.drop(columns="label").assign(price=5e4 + 1e4 * np.sin(people.ratio))
    frame.to_csv("prices.csv", index=False)
    return frame
