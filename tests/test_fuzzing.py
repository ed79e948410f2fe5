import pytest

from tests import fuzzing

CASES = 60


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_spoilt_input_is_used_or_refused_with_a_message(target):
    used = sum(fuzzing.is_used(target, 0, number) for number in range(CASES))
    assert 0.05 * CASES < used < 0.95 * CASES
