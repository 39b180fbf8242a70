"""The scripts and styles that pages and the dashboard share."""

from importlib.resources import files
from pathlib import Path

STATIC = Path(__file__).with_name("static")
PLOTLY = Path(str(files("plotly") / "package_data" / "plotly.min.js"))
