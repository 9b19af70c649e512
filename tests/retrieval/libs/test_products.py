from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table as Columns

import retrieval
from retrieval import InputError, libs
from retrieval.axes import Axis
from retrieval.calibration.importance import band_effects, bands_of
from retrieval.cli import main
from retrieval.instruments import CHEMCAM, SUPERCAM, find_instrument
from retrieval.libs.synthetic import OXIDES, synthetic_standards
from tests.retrieval.libs import pds

TABLE = pds.standards(CHEMCAM, 60, 1500)
WAVES = TABLE.axis.centres


@pytest.fixture(scope="module")
def model():
    return retrieval.train(TABLE, OXIDES, model="pls", scheme="raw")


def run(capsys, *arguments):
    with pytest.raises(SystemExit):
        main(list(map(str, arguments)))
    return "".join(capsys.readouterr())


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace(b",", b";").replace(b".", b",").replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text.upper().replace(b",", b"\t") + b"\n\n",
    ],
)
def test_a_ccs_file_is_its_shots_averaged_without_the_dust(tmp_path, saved):
    (path := tmp_path / "a.csv").write_bytes(saved(pds.ccs(TABLE.spectra[0], TABLE.axis)))
    np.testing.assert_allclose(retrieval.read_table(path).spectra, TABLE.spectra[:1])
    dusty = retrieval.read_table(path, dust_shots=4).spectra
    np.testing.assert_allclose(dusty, (7 * TABLE.spectra[:1] + 5000) / 8)
    with pytest.raises(InputError, match=r"has 12 shots.*--dust-shots"):
        retrieval.read_table(path, dust_shots=12)


def test_a_fits_product_names_its_target_and_its_saturation(tmp_path):
    shots = np.arange(8.0) * np.ones((30, 1))
    parts = {"WAVELENGTH": np.arange(300.0, 330)[:, None], "SPECTRA": shots}
    parts["SATURATION"] = 1.0 * (shots > 6) * (np.arange(30) < 2)[:, None]
    tables = [fits.BinTableHDU(Columns(values), name=name) for name, values in parts.items()]
    first = fits.PrimaryHDU(header=fits.Header({"TARGETNM": "Maaz"}))
    fits.HDUList([first, *tables]).writeto(path := tmp_path / "p.fits")
    table = libs.gather([path, path])
    np.testing.assert_array_equal(table.spectra, np.full((2, 30), 6))
    assert table.columns["target"].tolist() == ["Maaz"] * 2
    assert "2 channels are saturated" in table.notes[-1]
    for content in (path.read_bytes()[:9000], b"not FITS"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="SuperCam LIBS product"):
            retrieval.read_table(path)


def test_the_model_file_masks_and_normalises_each_spectrometer(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = retrieval.load(tmp_path / "model")
    assert loaded.instrument == CHEMCAM
    masked = np.any([(low <= WAVES) & (high >= WAVES) for low, high in CHEMCAM.masks], 0)
    parts = [~masked & (np.digitize(WAVES, [360, 471]) == n) for n in range(3)]
    expected = [TABLE.spectra[:, p] / TABLE.spectra[:, p].sum(1, keepdims=True) for p in parts]
    np.testing.assert_allclose(loaded.prepare(TABLE.spectra, TABLE.axis), np.hstack(expected))
    changed = TABLE.spectra * np.where(WAVES < 360, 1e9, 3) + 1e12 * masked
    result = loaded.predict(changed)
    pd.testing.assert_frame_equal(result, model.predict(TABLE.spectra))
    np.testing.assert_allclose(result["total"], result[list(OXIDES)].sum(axis=1))
    assert (loaded.predict(TABLE.spectra[:, ::-1]).select_dtypes(float) >= 0).all(axis=None)


def test_an_instrument_is_assumed_only_for_its_own_axis_and_raw_spectra():
    def found(axis):
        return find_instrument("auto", np.ones((2, len(axis))), axis)

    assert found(SUPERCAM.axis(600)) == SUPERCAM
    assert found(TABLE.axis[12:]) == found(TABLE.axis[CHEMCAM.kept(TABLE.axis)]) == CHEMCAM
    assert found(Axis(np.linspace(241, 905, 2000), "nm")) is found(TABLE.axis[:1000]) is None
    centred = TABLE.spectra - TABLE.spectra.mean(0)
    assert find_instrument("auto", centred, TABLE.axis) is None
    with pytest.raises(InputError, match="not mostly positive"):
        find_instrument("chemcam", centred, TABLE.axis)


def test_an_oxide_that_noise_made_negative_is_still_never_predicted_so():
    labels = TABLE.columns.assign(K2O=TABLE.columns["K2O"] - TABLE.columns["K2O"].quantile(0.15))
    table = replace(TABLE, columns=labels)
    assert retrieval.train(table, "K2O", model="pls").predict(table)["K2O"].min() == 0


def test_predict_corrects_native_files_first(model, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    response = 1 + (WAVES - 240) / 100
    for row in range(2):
        (tmp_path / f"{row}.csv").write_bytes(pds.ccs(TABLE.spectra[row] * response, TABLE.axis))
    (tmp_path / "mars").write_text("Earth to Mars\nwavelength (µm);factor\n1,0;8,6\n\n0,2;0,6\n")
    command = ["predict", "model", "0.csv", "1.csv", "--out", "p.csv"]
    assert "Unfamiliar: 2" in run(capsys, *command)
    assert "Total of SiO2" in run(capsys, *command, "--correction", "mars", "--divide")
    expected = model.predict(TABLE.spectra[:2])
    pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected)
    np.savetxt("alone", 1 / response)
    run(capsys, *command, "--correction", "alone")
    pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("200,1\n500,1\n", "does not span"),
        ("1\n2\n", "2 factors for"),
        ("200,1\n950,-1\n", "row 2: a value is missing or negative"),
        ("200,x\n500,1\n950,1\n", "row 1, column 2: 'x' is not a number"),
        ("200,1\n200,2\n950,1\n", "repeats a wavelength"),
        ("factor\n", "has no rows of numbers"),
        ("200,1,1\n950,1,1\n", "needs a wavelength and a factor"),
    ],
)
def test_a_correction_that_cannot_be_used_says_why(tmp_path, text, cause):
    (tmp_path / "c").write_text(text)
    with pytest.raises(InputError, match=cause):
        libs.Correction.read(tmp_path / "c").correct(TABLE)


def test_band_effects_match_a_linear_models_and_reach_the_report(tmp_path, capsys):
    spectra = np.random.default_rng(0).dirichlet(np.ones(500), 24)
    weights, axis = np.eye(500)[:, [7, 300]] * [2, -5], Axis(np.arange(500.0))
    effects = band_effects(lambda rows: rows @ weights, spectra, axis)
    assert [bands_of(axis)[n].tolist() for n in effects.argmax(0)] == [[6, 7], [300, 301]]
    np.testing.assert_allclose(effects.sum(0), (spectra @ weights).std(0))

    retrieval.write_table(TABLE, table := tmp_path / "t.npz")
    files = "--out", tmp_path / "m", "--report", tmp_path / "r.html"
    assert "ChemCam" in run(capsys, "train", table, "--targets", "K2O", "--model", "pls", *files)
    first = (tmp_path / "r.html").read_text().split(">K2O</td><td>")[-1]
    assert float(first.split("-")[0]) == pytest.approx(766.5, abs=7)


@pytest.mark.parametrize(("pattern", "instrument"), [("CL5*", CHEMCAM), ("scam*", SUPERCAM)])
def test_a_real_product_is_unfamiliar_to_a_model_of_synthetic_ones(real_data, pattern, instrument):
    (path,) = (real_data / "libs").glob(pattern)
    axis = retrieval.read_table(path).axis
    table = synthetic_standards(TABLE.columns, axis)
    model = retrieval.train(table, "SiO2,CaO", model="pls", scheme="raw")
    assert (model.instrument, len(axis)) in ((CHEMCAM, 6144), (SUPERCAM, 7933))
    assert model.instrument == instrument
    assert model.predict(path)["unfamiliar"].tolist() == [True]
    assert model.predict(table)["unfamiliar"].mean() < 0.1


def test_real_pyhat_tables(real_data):
    for name, shape in (("pyhat_sio2", (103, 44)), ("pyhat_basalts", (3, 6133))):
        table = retrieval.read_table(real_data / "libs" / f"{name}.csv")
        assert table.spectra.shape == shape
        assert table.labels(["SiO2"])[0, 0] in (76.9, 54.06)
