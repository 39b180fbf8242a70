"""What the plant file may say about the data files."""

from stgraph.plant.fields import Section, Span


class DataSettings(Section):
    time: str | None = None
    max_gap: Span | None = None
