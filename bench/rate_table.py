"""The table in which benchmarks compare total decoding speeds."""

import statistics
from collections.abc import Callable, Sequence


def print_rates(
    heading: str, counts: Sequence[int], rounds: int, measure: Callable[[int], float]
) -> None:
    """Prints the median of `measure(count)` for each count, and its ratio to the first count's.

    The counts alternate within each round, so that a drift in the machine's speed reaches them all.
    """
    rates: dict[int, list[float]] = {count: [] for count in counts}
    for _ in range(rounds):
        for count, measured in rates.items():
            measured.append(measure(count))

    first = statistics.median(rates[counts[0]])
    print(f"| {heading} | Total tokens/s | Range | Ratio |\n|---|---|---|---|")
    for count, measured in rates.items():
        rate = statistics.median(measured)
        spread = f"{min(measured):.1f} to {max(measured):.1f}"
        print(f"| {count} | {rate:.1f} | {spread} | {rate / first:.2f} |")
