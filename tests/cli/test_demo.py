import re
import subprocess
import sys

import mercer
from mercer._cli import main


def test_demo_shows_accuracy_and_time(capsys):
    assert main(["demo"]) == 0
    accuracies = re.findall(r"([\d.]+)% +[\d.]+ ms +[\d.]+ ms", capsys.readouterr().out)
    assert len(accuracies) == 4
    assert min(map(float, accuracies)) > 97


def test_version():
    output = subprocess.check_output([sys.executable, "-m", "mercer", "--version"], text=True)
    assert output == f"mercer {mercer.__version__}\n"
