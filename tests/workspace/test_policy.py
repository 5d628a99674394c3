import pytest

from topictrail.workspace.policy import Drift, refit_reason


@pytest.mark.parametrize(
    ("drift", "reason"),
    [
        (Drift(), None),
        (
            Drift(
                sizes={"sessions": (1000, 1499), "orders": (0, 0)}, fit=0.8, corrected={"events": 0.005, "orders": 0}
            ),
            None,
        ),
        (Drift(sizes={"sessions": (1000, 1500)}), "sessions have grown from 1,000 to 1,500"),
        (Drift(sizes={"orders": (0, 1)}), "orders have grown from 0 to 1"),
        (Drift(sizes={"orders": (300, 200)}), "orders have fallen from 300 to 200"),
        (Drift(fit=0.6), "new sessions fit 40% worse than those before the last fit"),
        (Drift(corrected={"events": 0.02}), "stored events were corrected or removed"),
        (Drift(corrected={"orders": 0.0001}), "stored orders were corrected or removed"),
        (Drift(corrected={"buyers": 0.04}), None),
        (Drift(corrected={"buyers": 0.06}), "past orders have other buyers or times"),
        (Drift(erased="a visitor"), "a visitor was erased"),
        (Drift(settings=["seed", "steps"], requested=True), "the settings seed and steps changed"),
        (Drift(requested=True, backtest_due=True), "a refit was asked for"),
        (Drift(backtest_due=True), "the backtest was due"),
    ],
)
def test_a_model_stands_unless_there_is_a_reason(drift, reason):
    assert getattr(refit_reason(drift), "text", None) == reason
