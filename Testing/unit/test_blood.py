import itertools
import json

import numpy as np
import pytest

import shortpet as sp
from samples import curves

TIME = curves.SAMPLE_S
KBQ = 4 * curves.blood(TIME)


def lines(template, time=TIME, values=KBQ):
    return "".join(template.format(t, c) + "\n" for t, c in zip(time, values, strict=True))


SPELLINGS = {
    "plain.csv": "time [s],plasma [kBq/mL]\n" + lines("{},{}"),
    "german.csv": "\ufeffAorta, März\r\n;\r\nTime (min);Plasma (kBq/cc)\r\n"
    + lines("{:.6f};{:.6f}\r", TIME / 60).replace(".", ",")
    + ";\r\n",
    "grouped.csv": "time_s,Plasma (Bq/ml)\n" + lines('{},"{:,.2f}"', values=1000 * KBQ),
    "units-row.csv": "# Aorta\nTime,Plasma\ns,kBq/mL\n" + lines("{},{}"),
    "pmod.crv": "sample-time[minutes]\tplasma[kBq/cc]\n" + lines("{}\t{}", TIME / 60),
    "turku.dft": "DFT\tplasma\nstudy\t.\nkBq/ml\t.\nTime (min)\t1\n"
    + lines("{}\t{}", TIME / 60)
    + "80\t.\n",
    "shuffled.tsv": "plasma [kBq/mL]\ttime [s]\n" + lines("{1}\t{0}", TIME[::-1], KBQ[::-1]),
    "framed.tac": "start[seconds]\tend[kBq/cc]\taorta\n"
    + "".join(f"{a}\t{b}\t{4 * curves.tissue(a, b, 0, 1)}\n" for a, b in itertools.pairwise(TIME)),
}


def liver_ki(blood, **options):
    start, duration = curves.passes(2)
    frames = list(4000 * curves.study(start, duration))
    series = sp.DynamicSeries(
        frames,
        sp.Geometry.axial(frames[0].shape, (3, 4, 4)),
        sp.Unit.BQ_ML,
        sp.Timing(start, duration),
    )
    return (
        sp.fit_patlak(series, blood, sp.PatlakOptions(**options)).ki.voxels[0, 0, 0]
        / curves.LIVER[0]
    )


def read(tmp_path, text, name="blood.csv", **options):
    (tmp_path / name).write_bytes(text.encode())
    return sp.read_blood(tmp_path / name, sp.BloodOptions(**options))


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_one_ki(tmp_path, name):
    assert liver_ki(read(tmp_path, SPELLINGS[name], name)) == pytest.approx(1, abs=1e-3)


def test_bids_clock_parent_fraction_and_two_recordings(tmp_path):
    # Time zero, to which the samples are corrected, is 300 s before the injection.
    values, early = KBQ / 0.8 * 2 ** (300 / 6586.2), TIME < 600
    (tmp_path / "sub-1_pet.json").write_text(
        json.dumps({"InjectionStart": 300, "ImageDecayCorrectionTime": 0})
    )
    for kind, chosen in (("autosampler", early), ("manual", ~early)):
        stem = tmp_path / f"sub-1_recording-{kind}_blood"
        stem.with_suffix(".json").write_text(
            json.dumps({"plasma_radioactivity": {"Units": "kBq/ml"}})
        )
        header = (
            "time\tplasma_radioactivity\twhole_blood_radioactivity\tmetabolite_parent_fraction\n"
        )
        stem.with_suffix(".tsv").write_text(
            header + lines("{}\t{}\tn/a\t0.8", TIME[chosen] + 300, values[chosen])
        )
    assert liver_ki(sp.read_blood(stem.with_suffix(".tsv"))) == pytest.approx(1, abs=1e-3)


def test_options_undo_delay_decay_and_ratio(tmp_path):
    text = "time [s],blood [kBq/mL]\n" + lines(
        "{},{}", TIME + 12, KBQ / 1.1 * 0.5 ** ((TIME + 12) / 6586.2)
    )
    blood = read(tmp_path, text, blood_delay_s=12, blood_not_decay_corrected=True)
    assert liver_ki(blood, plasma_ratio=1.1) == pytest.approx(1, abs=1e-3)


def test_a_short_curve_is_extended_up_to_a_limit():
    def until(seconds):
        return sp.InputFunction(TIME[seconds >= TIME], 1000 * KBQ[seconds >= TIME])

    assert liver_ki(until(3600)) == pytest.approx(1, abs=0.01)
    with pytest.raises(sp.InputError, match="extrapolated"):
        liver_ki(until(1200))


def test_a_curve_without_its_bolus_is_refused():
    with pytest.raises(sp.InputError, match="--population-input"):
        liver_ki(sp.InputFunction(TIME[TIME >= 360], 1000 * KBQ[TIME >= 360]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,plasma [kBq/mL]\n0,1\n1,2", "--blood-time-unit"),
        ("time [s],plasma\n0,1\n1,2", "--blood-unit"),
        ("time [s]\tcounts [cps]\n0\t1\n1\t2", "cps"),
        ("time [s],a [kBq/mL],b [kBq/mL]\n0,1,1\n1,2,2", "--blood-column"),
        ("time [s];plasma [Bq/mL]\n0;1.234\n1;2.345", "Line 2"),
        ("time [s],plasma [Bq/mL]\n0,1\n1,high", "Line 3"),
    ],
)
def test_ambiguity_is_named(tmp_path, text, message):
    with pytest.raises(sp.InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("seed", range(5))
def test_a_curve_through_frame_means_keeps_them(seed):
    rng = np.random.default_rng(seed)
    edges, means = np.r_[0, np.cumsum(rng.uniform(2, 200, 20))], rng.uniform(0, 50, 20)
    np.testing.assert_allclose(
        sp.InputFunction.from_frame_means(edges[:-1], edges[1:], means).mean(edges[:-1], edges[1:]),
        means,
    )
