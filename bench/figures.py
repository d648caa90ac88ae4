"""What compare.py measures, and how repeated samples become the rows of its report."""

import statistics
import sys
from collections import defaultdict
from typing import NamedTuple

MINNOW = "Minnow"
RELEASE = "Minnow's last release"
SHORT_PROMPT = 16
IMAGE_SIDE = 416
KL_TOKENS = 1024
KL_WINDOW = 512

Figures = dict[str, float]


class Measure(NamedTuple):
    label: str
    unit: str
    decimals: int

    @property
    def more_is_better(self) -> bool:
        return self.unit.endswith("/s")


MEASURES = {
    "prefill_tok_s": Measure("Prefill", "tokens/s", 1),
    "decode_tok_s": Measure("Decode", "tokens/s", 1),
    "first_token_s": Measure("Warm start to first token", "s", 2),
    "image_s": Measure(f"Encoding a {IMAGE_SIDE} px photo", "s", 2),
    "step_s": Measure("Denoising step", "s", 2),
    "first_done_s": Measure("Start to the end of step 1", "s", 1),
    "peak_rss_mb": Measure("Peak memory", "MB", 0),
}


class Row(NamedTuple):
    key: str
    ours: float
    peer: str
    theirs: float

    @property
    def times_better(self) -> float:
        ratio = self.ours / self.theirs
        return ratio if MEASURES[self.key].more_is_better else 1 / ratio


class Samples:
    """Every figure measured on one model, by engine and by key."""

    def __init__(self) -> None:
        self.values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, engine: str, figures: Figures) -> None:
        print(engine, {key: round(value, 2) for key, value in figures.items()}, file=sys.stderr)
        for key, value in figures.items():
            self.values[engine][key].append(value)

    def medians(self, engine: str) -> Figures:
        return {key: statistics.median(values) for key, values in self.values[engine].items()}

    def rows(self) -> list[Row]:
        """One for each measure that Minnow and a peer both have."""
        ours = self.medians(MINNOW)
        peers = {engine: self.medians(engine) for engine in self.values if engine != MINNOW}
        return [
            Row(key, ours[key], peer, theirs[key])
            for key in MEASURES
            for peer, theirs in peers.items()
            if key in ours and key in theirs
        ]


class Result(NamedTuple):
    model: str
    samples: Samples
    remarks: list[str]  # Sentences about figures that have no counterpart in a peer.
