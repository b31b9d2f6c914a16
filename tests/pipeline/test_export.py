import pytest

from verdigris.core.records import ItemResult
from verdigris.core.settings.promotion import GateSettings
from verdigris.pipeline.export import ExportRefusedError, require_gain_kept
from verdigris.promotion.gate import decide


def results(right):
    return [
        ItemResult(
            id=str(n), correct=n < right, confidence=right / 400, contradiction=n >= right, adversarial=False
        )
        for n in range(400)
    ]


def test_an_export_that_beats_blue_but_lost_most_of_the_gain_is_refused():
    blue, adapter, export = results(160), results(260), results(195)
    assert decide(blue, export, GateSettings()).decision == "promote"
    with pytest.raises(ExportRefusedError) as refusal:
        require_gain_kept(decide(adapter, export, GateSettings()))
    assert refusal.value.decision.decision == "reject"
    require_gain_kept(decide(adapter, results(258), GateSettings()))
