import threading

import pytest
import torch

import stgraph
from stgraph.cores import limit_to
from stgraph.models.boosting import LightGBM
from stgraph.progress import progress
from stgraph.trained.fit import Workspace, member_fits
from stgraph.trained.overlap import fit_at_once
from stgraph.training.recipe import recipes
from tests.plants import tank, tank_history


@pytest.fixture(scope="module")
def recording():
    return stgraph.read(tank(), tank_history(400))


def slow_fits(recording, callback=None, **trainer):
    short = recipes(["auto"], {"trainer": {"max_steps": 50, **trainer}, "lightgbm": {"trees": 20}})
    fits = member_fits(Workspace(recording, callback=callback), "auto", short)
    return [fit for fit in fits if fit.recipe.name in ("lagnet", "lightgbm")]


def on_two_cores(fits, identification=lambda: None):
    with limit_to(2):
        fit_at_once(fits, identification)
        assert torch.get_num_threads() == 2
    return [fit.outcome for fit in fits]


def test_fits_at_once_are_exactly_those_made_in_turn(recording):
    for outcome, alone in zip(on_two_cores(slow_fits(recording)), slow_fits(recording), strict=True):
        expected = alone.result().member.model.state_dict()
        torch.testing.assert_close(outcome.member.model.state_dict(), expected, atol=0, rtol=0)


@pytest.mark.parametrize("trainer", [{"noise": 0.1}, {"regimes": "heads"}])
def test_fits_that_would_both_draw_random_numbers_are_left_to_take_turns(recording, trainer):
    assert on_two_cores(slow_fits(recording, **trainer)) == [None, None]


def test_the_processes_of_torchrun_take_their_steps_in_turn(recording, monkeypatch):
    monkeypatch.setattr("stgraph.trained.overlap.rank_and_world_size", lambda: (0, 2))
    assert on_two_cores(slow_fits(recording)) == [None, None]


def test_the_three_steps_overlap_and_the_callback_stays_in_the_callers_thread(recording, monkeypatch):
    all_three, callers = threading.Barrier(3, timeout=60), set()

    def meeting(call):
        met = set()

        def meet(*arguments):
            if not met:
                met.add(all_three.wait())
            return call(*arguments)

        return meet

    monkeypatch.setattr(LightGBM, "solve", meeting(LightGBM.solve))
    on_two_cores(slow_fits(recording, meeting(lambda _: callers.add(threading.current_thread()))), meeting(list))
    assert callers == {threading.current_thread()}


def test_on_a_large_plant_the_trees_follow_the_gains(recording, monkeypatch):
    trees_began, solve, beside = threading.Event(), LightGBM.solve, []
    monkeypatch.setattr("stgraph.trained.overlap.is_large", lambda _: True)
    monkeypatch.setattr(LightGBM, "solve", lambda *given: trees_began.set() or solve(*given))
    on_two_cores(slow_fits(recording), lambda: beside.append(trees_began.wait(1)))
    assert beside == [False]
    assert trees_began.is_set()


@pytest.mark.parametrize("large", [False, True])
def test_an_interrupt_abandons_the_work_in_the_background(recording, monkeypatch, large):
    steps, before, solved, solve = [], threading.active_count(), [], LightGBM.solve
    monkeypatch.setattr("stgraph.trained.overlap.is_large", lambda _: large)
    monkeypatch.setattr(LightGBM, "solve", lambda *given: solved.append(True) or solve(*given))

    def half_a_minute():
        with progress("gains") as update:
            while len(steps) < 3000:
                steps.append(threading.Event().wait(0.01))
                update(len(steps))

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        on_two_cores(slow_fits(recording, interrupt), half_a_minute)
    assert len(steps) < 3000
    assert bool(solved) != large
    assert threading.active_count() == before


def test_an_error_in_the_background_reaches_the_caller(recording, monkeypatch):
    monkeypatch.setattr(LightGBM, "solve", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        on_two_cores(slow_fits(recording))
