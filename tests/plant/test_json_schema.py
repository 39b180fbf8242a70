import pytest
import yaml
from jsonschema import Draft202012Validator

from stgraph import catalog
from stgraph.plant.json_schema import json_schema
from tests.plants import TANK

VALIDATOR = Draft202012Validator(json_schema())


@pytest.mark.parametrize("name", catalog.files("graphs"))
def test_the_built_in_plants_fit_the_schema(name):
    VALIDATOR.validate(catalog.entry("graphs", name))


@pytest.mark.parametrize(("right", "wrong"), [("controls:", "control:"), ("positive", "up"), ("lag: 2", "lags: 2")])
def test_mistakes_do_not(right, wrong):
    assert VALIDATOR.is_valid(yaml.safe_load(TANK))
    assert not VALIDATOR.is_valid(yaml.safe_load(TANK.replace(right, wrong)))
