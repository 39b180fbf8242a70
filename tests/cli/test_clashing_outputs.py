import pytest

from stgraph.cli import main


@pytest.mark.parametrize(
    "command",
    [
        "forecast --out f.svg --plot f.svg",
        "advise --goal level=1..2 --out f.svg --plot other/../f.svg",
        "monitor --out w.csv --report w.csv --overwrite",
        "monitor --out w.csv --report w.alarms.csv --overwrite",
        "monitor --out w.csv --adapt w.csv",
    ],
)
def test_two_outputs_at_one_path_are_refused_before_the_model_is_opened(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="two outputs"):
        main([*command.split(), "absent-model", "--data", "absent.csv"])
    assert not any(tmp_path.iterdir())
