import pytest
from victim import expected, launch

pytestmark = pytest.mark.slow


def test_two_executors_undisturbed_and_with_one_killed(tmp_path):
    plans = [{"supersteps": 12, "faults": faults} for faults in ([], [(5, 0.05, "executor")])]
    (calm, fault, disturbed), _ = launch(tmp_path, plans)
    assert (calm["answer"], fault, disturbed["answer"]) == (expected(12), {"fault": "executor"}, expected(12))
    assert "Spark recomputed lost stages from lineage" in str(disturbed["notes"])


def test_the_driver_is_killed_mid_checkpoint_and_another_resumes(tmp_path):
    options = {"checkpoint_dir": str(tmp_path / "saved"), "checkpoint_every": 3, "resume": True}
    plan = {"supersteps": 12, "options": options}
    assert launch(tmp_path, [plan | {"faults": [(6, "manifest", "driver")]}]) == ([{"fault": "driver"}], False)
    assert (tmp_path / "saved" / "pregel-0000000009-state").exists()
    (resumed,), _ = launch(tmp_path, [plan | {"faults": []}])
    assert (resumed["first"], resumed["answer"]) == (6, expected(12))
