import pytest

from testkit import fault_injection


@pytest.mark.parametrize("via", ["smtp", "milter"])
def test_no_fault_loses_bounces_or_alters_a_message(trained_state, via):
    result = fault_injection.run_fault_injection(via, trained_state, messages=150, faults=12, seed=1, seconds=0.15)
    assert (result.accepted, len(result.faults)) == (200, 10)
    assert result.lost == result.bounced == result.altered == result.avoidable_duplicates == []
    assert result.held > 0
    assert result.delivered + result.held == result.accepted + result.duplicates
