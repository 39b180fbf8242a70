import shlex

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.cli import main
from stgraph.errors import StgraphError
from stgraph.evaluation.space import draw, parse_space
from stgraph.evaluation.tuning import Search, default_space
from stgraph.models.registry import MODELS
from stgraph.sampling import SAMPLERS
from stgraph.trained.fit import Workspace
from stgraph.training.member import MemberFit
from stgraph.training.recipe import recipes
from tests.plants import QUICK, tank, tank_history
from tests.witness import WITNESS, steps_taken, tank_files

HISTORY = stgraph.read(tank(), tank_history(300))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_points_cover_each_kind_of_axis(sampler):
    space = parse_space(
        ["a.c=x,null,[1,2]", "a.r=range(1,4)", "a.i=int(interval(2,5))", "a.l=tag(log,interval(1e-4,1))"]
    )
    points = draw(space, sampler, 256, 0)
    choices, ranged, whole, logged = ([word.partition("=")[2] for word in axis] for axis in zip(*points, strict=True))
    assert (set(choices), set(ranged), set(whole)) == ({"x", "null", "[1,2]"}, set("123"), set("2345"))
    decades = np.histogram(np.log10(np.array(logged, float)), range(-4, 1))[0]
    assert decades.sum() == 256
    assert abs(decades - 64).max() <= (25 if sampler == "random" else 2)


@pytest.mark.parametrize("model", sorted(MODELS.keys() - {"last", "ha", "hi", "var", "chronos"}))
def test_every_learned_model_has_a_space_in_which_it_can_be_built(model, work):
    usual = recipes([model], {})
    trials = draw(default_space(work, model, usual), "latin-hypercube", 3, 0)
    for fit in Search(work, model, [model], {}, trials, 0).fits:
        assert fit.recipe != usual[model]
        fit.recipe.build(fit.graph)


@pytest.fixture(scope="module")
def work():
    return Workspace(HISTORY)


def test_it_finds_the_setting_that_learns_and_never_sees_test_rows():
    space = {"trainer.learning_rate": [1e-7, 0.03, 1e30]}
    result = stgraph.tune(tank(), HISTORY, WITNESS, trials=4, space=space, overrides=QUICK)
    assert result.overrides == ["trainer.max_steps=20", "trainer.validate_every=10", "trainer.learning_rate=0.03"]
    assert "diverged" in result.trials["status"].iloc[-1]
    changed = tank_history(300)
    changed.loc[240:, "level"] *= 3
    again = stgraph.tune(tank(), changed, WITNESS, trials=4, space=space, overrides=QUICK)
    pd.testing.assert_series_equal(again.trials["relative_mae"], result.trials["relative_mae"])


def test_a_fixed_setting_leaves_the_default_space():
    result = stgraph.tune(tank(), HISTORY, WITNESS, trials=1, overrides=QUICK | {"model.units": 3})
    tried = {word.partition("=")[0] for word in " ".join(result.trials["overrides"]).split()}
    assert tried == {"model.dropout", "trainer.learning_rate", "trainer.weight_decay"}


def test_the_command_ends_with_one_that_trains(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = ["trainer.max_steps=10", "gru.units=4,6", "trainer.learning_rate=interval(0.02,0.03)"]
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["tune", *tank_files(tmp_path), "--model", "gru", "--trials", "2", "--sampler", "halton", *words])
    with pytest.raises(SystemExit, match=r"^0$"):
        main(shlex.split(capsys.readouterr().out.splitlines()[-1])[1:])
    best = pd.read_csv("results/plant-tune/trials.csv")["overrides"][0]
    recipe = stgraph.load("model").forecaster.members[0].recipe
    assert best == f"gru.units={recipe.settings.units} trainer.learning_rate={recipe.trainer.learning_rate}"


def test_an_interrupted_search_repeats_no_trial(tmp_path, monkeypatch):
    def tune():
        words = QUICK | {"model.folder": str(tmp_path)}
        return stgraph.tune(tank(), HISTORY, WITNESS, trials=3, overrides=words, out=tmp_path / "out")

    def accept_two(fit, outcome, accept=MemberFit.accept):
        accept(fit, outcome)
        if steps_taken(tmp_path)[0] == 40:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(MemberFit, "accept", accept_two)
        with pytest.raises(KeyboardInterrupt):
            tune()
    assert len(tune().trials) == 4
    assert steps_taken(tmp_path) == {0: 80}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "auto"}, "tune one of its members"),
        ({"model": "last"}, "nothing to tune"),
        ({"sampler": "sobel"}, "did you mean 'sobol'"),
        ({"space": ["gru.unit=1,2"]}, "did you mean 'units'"),
        ({"space": ["gru.units=8"]}, "nothing to search"),
        ({"space": ["gru.dropout=interval(0.5,0.1)"]}, "lower end first"),
        ({"space": ["gru.units=range(1,1000000000)"]}, "1 to 10,000 values"),
        ({"space": ["plant.window=4,8"]}, "cannot be searched"),
        ({"overrides": ["model.units=4", "gru.units=8,16"]}, "both fixed and searched"),
        ({"workers": "many"}, "number of processes"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(StgraphError, match=message):
        stgraph.tune(tank(), HISTORY, **({"model": "gru"} | arguments))
