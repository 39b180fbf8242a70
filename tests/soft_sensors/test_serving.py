from numpy.testing import assert_allclose

import stgraph
from stgraph.live import pipeline
from tests.labs import HISTORY, TRAINED, column_model, estimates
from tests.services import query


def test_a_service_gives_the_backtests_estimates_though_it_restarts_long_after_a_step(tmp_path, monkeypatch, caplog):
    history, model, record = HISTORY[TRAINED:].copy(), column_model(), tmp_path / "live.db"
    history.loc[920:, "purity"] += 2
    history.loc[960:975, "feed"] = None
    expected = estimates(history[:230])[["forecast", "lower", "upper"]]
    caplog.clear()
    options = {"data": history, "record": record, "pace": "0", "port": 0, "opcua_port": None}
    stgraph.serve(model, steps=215, **options)
    assert "the bias has taken the step" in caplog.text
    build = pipeline.Pipeline.__init__

    def forgetful(self, *arguments):
        build(self, *arguments)
        self.memory = 50

    monkeypatch.setattr(pipeline.Pipeline, "__init__", forgetful)
    stgraph.serve(model, steps=15, **options)
    assert_allclose(query(record, "SELECT * FROM forecasts ORDER BY origin")[expected.columns], expected, atol=1e-6)
