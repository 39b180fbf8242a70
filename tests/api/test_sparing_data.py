"""A table that is written among the data would be read as data the next time."""

import pytest

import stgraph
from stgraph.errors import StgraphError
from tests.plants import tank, tank_history

CALLS = {
    "benchmark": lambda data, out: stgraph.benchmark(tank(), data, "last", out=out),
    "tune": lambda data, out: stgraph.tune(tank(), data, "ridge", out=out),
    "run": lambda data, out: stgraph.run("promix-comparison", tank(), data, out=out),
    "classify": lambda data, out: stgraph.classify(tank(), data, out=out),
    "graph": lambda data, out: stgraph.train(tank(), data, "last").graph(data, out),
}


@pytest.mark.parametrize("name", CALLS)
def test_no_call_writes_its_tables_into_the_folder_that_it_reads(name, tmp_path):
    tank_history(100).to_csv(tmp_path / "export.csv", index=False)
    with pytest.raises(StgraphError, match="lies among the data"):
        CALLS[name]([tmp_path], tmp_path / "results")
    assert [path.name for path in tmp_path.iterdir()] == ["export.csv"]
