import pytest

from tests.release.installation import ALGORITHMS, classify_with_model


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_released_model_keeps_99_percent_of_its_verdicts(release, tmp_path, algorithm):
    model = release.models[algorithm]
    state_directory = release.copy_state(tmp_path, "store.sqlite*")  # without reports, the model alone decides
    actions = classify_with_model(state_directory, model["id"], release.mail_directory)
    changed = {name: (action, actions[name]) for name, action in model["actions"].items() if actions[name] != action}
    assert len(changed) <= len(model["actions"]) // 100, changed
