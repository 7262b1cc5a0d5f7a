"""The native memory of the spectrum kernel follows the length of the text."""

import pytest

from samples import output_of


@pytest.mark.linux("it reads the peak memory in Linux's unit")
def test_the_substrings_are_not_made_dense():
    megabytes = output_of("""
        import resource, numpy as np, mercer
        letters, kernel = np.frombuffer(b"ACGT", np.uint8), mercer.kernels.Spectrum(length=14)
        def draw(*shape):
            return list(map(bytes, np.random.default_rng(0).choice(letters, shape)))
        kernel(draw(2, 20))
        start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        kernel(draw(64, 8000))
        kernel(draw(1, 20_000), draw(4000, 20))
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start) // 1000)
    """)
    assert int(megabytes) < 150
