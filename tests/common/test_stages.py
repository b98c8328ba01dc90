from filterd.common.stages import run_in_lockstep, run_stages


def record_stages(log, name, stage_count):
    for stage in range(stage_count):
        log.append(f"{name}{stage}")
        yield
    return name


def test_one_item_runs_to_its_result():
    log = []
    assert run_stages(record_stages(log, "a", 2)) == "a"
    assert log == ["a0", "a1"]


def test_a_batch_runs_stage_by_stage_and_an_item_may_end_early():
    log = []
    run_in_lockstep([record_stages(log, "a", 3), record_stages(log, "b", 1), record_stages(log, "c", 3)])
    assert log == ["a0", "b0", "c0", "a1", "c1", "a2", "c2"]
