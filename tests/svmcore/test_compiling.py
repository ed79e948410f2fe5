import os
import subprocess
import sys

from svmcore.kernels.compiling import NOTICE

# The user's own function is never cached, so it compiles on every run. Ours compiles twice, once for each type.
PROGRAM = """
import numba, numpy, svmcore.model
from svmcore.prediction.finite import first_not_finite

numba.njit(lambda: 1)()
for dtype in ("float32", "float64"):
    assert first_not_finite(numpy.zeros((1, 1), dtype)) is None
"""


def test_the_first_run_says_once_that_it_compiles_and_the_second_says_nothing(tmp_path):
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run([sys.executable, "-c", PROGRAM], env=env, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert first.stderr == f"{NOTICE} Later runs reuse the result.\n"
    assert (first.stdout, second.stdout, second.stderr) == ("", "", "")
