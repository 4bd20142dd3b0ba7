import pytest

from gpulab.models import shift

TIMES = {"tiles": 3, "multiply": 100, "transfer": 50, "latency": 200, "epilogue": 80}


def test_a_persistent_block_waits_for_its_first_load_only_once():
    assert shift(False, 8, **TIMES).cycles == 3 * (250 + 800 + 80)
    assert shift(True, 8, **TIMES).cycles == 250 + 3 * (800 + 80)


def test_deferred_stores_hide_behind_the_next_tile_unless_they_are_the_longer():
    assert shift(True, 8, defer_stores=True, **TIMES).cycles == 250 + 3 * 800 + 2 * 16 + 80
    slow_stores = TIMES | {"epilogue": 2000}
    assert shift(True, 8, defer_stores=True, **slow_stores).cycles == 250 + 800 + 3 * 2000
    assert shift(False, 8, defer_stores=True, **TIMES) == shift(False, 8, **TIMES)


def test_a_stage_is_not_refilled_before_it_is_multiplied():
    one_stage = shift(True, 8, stages=1, **TIMES)
    assert one_stage.cycles == 24 * (250 + 100) + 80
    assert one_stage.busy == 2400 / one_stage.cycles


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="steps"):
        shift(True, 0)
