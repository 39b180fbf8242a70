import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.interpret.agreement import Half, agreement_table
from tests.plants import tank, tank_history

SMALL = {"model.channels": 4, "model.skip_channels": 8, "model.end_channels": 8, "trainer.max_steps": 5}


def graph(history, model, out, overrides=(), **options):
    stgraph.train(tank(), history, model, overrides=overrides).graph(history, out, **options)
    return pd.read_csv(out / "agreement.csv", index_col=0), {file.stem for file in (out / "pictures").iterdir()}


@pytest.fixture(autouse=True)
def blank_pictures(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, target, **options: target.write("<svg/>"))


def test_true_links_repeat_and_are_listed_beside_the_prior(tmp_path):
    agreement, pictures = graph(tank_history(), "ridge", tmp_path / "out")
    assert agreement.verdict["influence"] == "repeats"
    assert {"prior", "influence", "influence_by_lag"} <= pictures
    links = pd.read_csv(tmp_path / "out/learned_links.csv")[:2].set_index("source")
    facts = links[["target", "lag_seconds", "halves", "plant_file"]].T.to_dict("list")
    assert facts == {"valve": ["level", 120, 2, "declared"], "inlet_temp": ["outlet_temp", 300, 2, "declared"]}
    prior, influence = (
        pd.read_csv(tmp_path / f"out/adjacency/{name}.csv", index_col=0) for name in ("prior", "influence")
    )
    assert list(influence.index) == list(influence) == list(prior)
    assert links.prior["valve"] == pytest.approx(prior.level["valve"])


def test_what_a_network_makes_of_noise_is_written_but_not_drawn(tmp_path):
    history = tank_history(400)
    history[history.columns[1:]] = np.random.default_rng(0).normal(size=(400, 4))
    agreement, pictures = graph(history, "promix", tmp_path / "out", SMALL)
    assert not (agreement.verdict[["influence", "static"]] == "repeats").any()
    assert not pictures & {"influence", "static"}
    assert (tmp_path / "out/adjacency/static.csv").exists()
    stgraph.train(tank(), history, "last").graph(history, tmp_path / "out", overwrite=True)  # they are known as ours
    assert "depend on no other sensor" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(("rows", "options"), [(300, {"refit": False}), (60, {"refit": True})])
def test_without_copies_the_page_says_that_nothing_is_checked(tmp_path, rows, options):
    agreement, _ = graph(tank_history(rows), "ridge", tmp_path / "out", **options)
    assert agreement.verdict.tolist() == ["not checked"]
    assert "Not checked." in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("prior", "signal", "noise", "verdict"),
    [(0, 1, 0.5, "repeats"), (0, 1, 2, "does not repeat"), (3, 1, 0.5, "not learned"), (3, 0, 0, "not learned")],
)
def test_agreement_is_the_share_of_variance_in_common(prior, signal, noise, verdict):
    start, truth, *errors = np.random.default_rng(0).normal(size=(4, 60, 60))
    halves = [
        Half({"static": prior * start + signal * truth + noise * each}, {"static": prior * start}) for each in errors
    ]
    (row,) = agreement_table(["static"], halves).itertuples()
    total = prior**2 + signal**2 + noise**2
    assert (row.agreement, row.learned) == pytest.approx((1 - noise**2 / total, signal**2 / total), abs=0.05)
    assert row.verdict == verdict
