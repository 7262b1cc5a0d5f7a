"""Kernel tests of hypotheses: whether two samples differ, and whether two variables are related."""

from mercer.stats._hypotheses import KernelTestResult, hsic_test, mmd_test

__all__ = ["KernelTestResult", "hsic_test", "mmd_test"]
