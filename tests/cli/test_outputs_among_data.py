import pytest

from stgraph.cli import main


@pytest.mark.parametrize("command", ["classify", "benchmark", "tune"])
def test_a_folder_of_tables_is_not_written_among_the_data(tmp_path, command):
    with pytest.raises(SystemExit, match="would be read as data"):
        main([command, "sinter", "--data", str(tmp_path), "--out", str(tmp_path / "results")])
    assert not any(tmp_path.iterdir())
