"""A blood curve and tissue that obey Patlak's equation exactly, in closed form."""

import numpy as np

# SUV and per second. The first term makes the curve start at zero.
AMPLITUDES, RATES = np.array([-26.0, 20, 3, 3]), np.array([6, 1.5, 0.15, 0.011]) / 60
LIVER, TUMOUR = (0.003, 0.8), (0.04, 0.4)


def blood(time_s):
    return np.exp(-np.multiply.outer(time_s, RATES)) @ AMPLITUDES


def tissue(start_s, end_s, ki, intercept, loss_per_min=0.0):
    """The mean over each window."""

    def mean_of(rate):
        return (
            1
            if rate == 0
            else (np.exp(-rate * start_s) - np.exp(-rate * end_s)) / (rate * (end_s - start_s))
        )

    loss = loss_per_min / 60
    trapped = sum(
        a * (mean_of(loss) - mean_of(r)) / (r - loss)
        for a, r in zip(AMPLITUDES, RATES, strict=True)
    )
    return ki / 60 * trapped + intercept * sum(
        a * mean_of(r) for a, r in zip(AMPLITUDES, RATES, strict=True)
    )


SAMPLE_S = np.r_[np.arange(0, 120, 1.0), np.arange(120, 600, 6), np.arange(600, 4501, 30)]


def write_blood(path, scale=1.0, unit="suv"):
    path.write_text(
        f"time [s],plasma [{unit}]\n"
        + "".join(
            f"{t:g},{c:.8g}\n" for t, c in zip(SAMPLE_S, scale * blood(SAMPLE_S), strict=True)
        )
    )
    return path


def passes(slices, count=10):
    """Starts and durations, [frame, slice], of a bed that turns round after each pass."""
    along = np.linspace(0, 230, slices)
    start = np.array([1200 + 300 * n + (along if n % 2 else along[::-1]) for n in range(count)])
    return start, np.full_like(start, 50)


def study(start_s, duration_s, plane=(4, 6)):
    """[frame, k, j, i] in SUV: liver, with tumour in the last column."""
    suv = np.empty((*start_s.shape, *plane))
    suv[:] = tissue(start_s, start_s + duration_s, *LIVER)[..., None, None]
    suv[..., -1] = tissue(start_s, start_s + duration_s, *TUMOUR)[..., None]
    return suv
