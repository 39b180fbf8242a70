from configparser import ConfigParser
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_would_hold_every_package():
    """The tests run on an editable install, which finds a package even if it is not listed."""
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "stgraph").rglob("__init__.py")}
    assert found <= set(setup["options"]["packages"].split())


def test_a_wheel_would_hold_every_template_script_and_style():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    patterns = setup["options.package_data"]["*"].replace(",", " ").split()
    packages = [path.parent for path in (ROOT / "stgraph").rglob("__init__.py")]
    held = {file for package in packages for pattern in patterns for file in package.glob(pattern)}
    assert {file for file in (ROOT / "stgraph").rglob("*.*") if file.suffix not in (".py", ".pyc")} <= held
