import numpy as np
import pandas as pd
import pytest

from stgraph.simulate.bed import LENGTH, WIDTH
from stgraph.simulate.registry import create
from stgraph.simulate.sinter import DENSITY, HOPPER
from tests.simulators import hold, onset, quiet, response


@pytest.fixture(scope="module")
def strand():
    return quiet("sinter")


def test_the_mixer_keeps_its_water_balance(strand):
    state = strand.truth
    solids = state["ore_flow"] + state["coke_flow"]
    water_in = solids * state["ore_moisture"] / 100 + state["water_flow"]
    assert (solids + state["water_flow"]) * state["moisture"] / 100 == pytest.approx(water_in)


def test_the_hopper_holds_what_came_in_and_did_not_leave(strand):
    state = hold(strand.copy(), 12, {"strand_speed": 1.8})
    arrived = state["feed_rate"] + state["water_flow"]
    left = state["strand_speed"] * 60 * WIDTH * state["bed_height"] / 1000 * DENSITY
    stored = (state["hopper_level"][-1] - strand.truth["hopper_level"]) / 100 * HOPPER
    assert stored == pytest.approx((arrived - left).sum() / 12)


def test_the_wind_boxes_carry_the_exhaust_flow():
    state = quiet("sinter-calm").truth
    assert sum(state[f"wb{n:02}_flow"] for n in range(1, 25)) == pytest.approx(state["exhaust_flow"])


def test_the_burn_through_point_is_the_hottest_box_and_moves_with_the_speed(strand):
    def settled(speed):
        state = hold(strand.copy(), 15, {"strand_speed": speed, "feed_rate": strand.controls["feed_rate"] * speed / 2})
        hottest = np.argmax([state[f"{box}_temp"][-1] for box in strand.boxes])
        assert state["btp"][-1] == pytest.approx(strand.bed.centres[hottest], abs=2.5)
        return state["btp"][-1]

    assert settled(2.1) / settled(1.7) == pytest.approx(2.1 / 1.7, rel=0.03)


@pytest.mark.parametrize("speed", [1.3, 2.0, 2.8])
def test_transport_delay_follows_the_speed(strand, speed):
    moving = strand.copy()
    hold(moving, 25, {"strand_speed": speed, "feed_rate": 300 * speed, "water_valve": 24 * speed})
    lag = next(link.lag for link in moving.links() if (link.source, link.target) == ("coke_flow", "feo"))
    assert lag == pytest.approx(45 * 60 + LENGTH / speed * 60)
    assert onset(response(moving, 30, coke_ratio=0.3)["feo"], share=0.5) * 300 == pytest.approx(lag, abs=300)


def test_more_suction_brings_burn_through_forward_and_more_coke_heats_the_gas(strand):
    assert response(strand, 12, fan_speed=30)["btp"][-1] < -1
    assert response(strand, 15, coke_ratio=0.3)["wb17_temp"][-1] > 10


def test_the_profile_is_like_a_real_strand(shared):
    real = pd.read_csv(shared / "plants/sinter-strand/data.csv").filter(like="wb")
    ours = create("sinter", {"rows": 2000}).history().filter(regex=r"wb\d+_temp")
    widths = np.array([2, 2, *[3] * 22, 2, 2, 2])
    places = (widths.cumsum() - widths / 2) / widths.sum()
    profile = np.interp(places, (np.arange(18) + 0.5) / 18, ours.mean())
    assert np.corrcoef(profile, real.mean())[0, 1] > 0.98
    assert ours.mean().max() == pytest.approx(real.mean().max(), rel=0.05)
    assert ours.std().max() == pytest.approx(real.std().max(), rel=0.35)
