"""The optional GPU engine: the solver's two tiled operations and batch scoring, on CuPy.

Import `gram` or `scoring` only after `require()`.
"""

from svmcore.errors import InputError


def require() -> None:
    """Refuse `device="cuda"` where it cannot run."""
    try:
        import cupy
    except ImportError:
        raise InputError(
            'device="cuda" needs CuPy: install svmserve with its gpu extra (pip install ".[gpu]"), or use device="cpu"'
        ) from None
    try:
        cupy.cuda.Device().compute_capability  # noqa: B018 - the first call that needs a driver and a card
    except RuntimeError as error:
        raise InputError(
            f'device="cuda" found no usable GPU ({error}): install an NVIDIA driver for CUDA 13, or use device="cpu"'
        ) from None
