"""Instruments' own files, their folders, and the kinds of ordinate."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from scipy.io.matlab import MatlabObject

import retrieval
from retrieval import InputError, Table, read_table
from retrieval.cli import main
from retrieval.tables.ordinates import in_ordinate
from retrieval.tables.signals import is_background
from tests.retrieval import vendor_files as made

X = np.linspace(900.0, 1012.5, 46)
Y = (0.5 + 0.3 * np.sin(X / 9)).round(3)
DARK, WHITE = 20 + 0 * X, 1000 + X
COUNTS = DARK + Y * (WHITE - DARK)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode("cp1252"))
    return name


def lines(*columns, separator="\t", mark=".", end=""):
    rows = (separator.join(f"{value:.7f}" for value in row) for row in zip(*columns, strict=True))
    return "".join(f"{row.replace('.', mark)}{end}\r\n" for row in rows)


def run(line):
    with pytest.raises(SystemExit) as stop:
        main(line.split())
    return stop.value.code


OCEAN = "Data File\n+++\nDate: Aug 19 2016\nNumber of Pixels in Spectrum: 46\n>>>>>Go<<<<<\n"
LABSPEC = "#Acq. time (s)=\t120\n#Spectro (cm-¹)=\t909.9\n#X (µm)=\t-1.8\n#Sample=\t\n"
PAIRS = lines(X, 1000 * Y, separator=", ")
WHOLE = " ".join(f"{1000 * value:.0f}" for value in Y)
BINARY = {
    "a.0": (
        made.opus(X[::-1], [(1, 1, COUNTS), (3, 4, Y / 2), (3, 4, Y[::-1]), (2, 1, WHITE)]),
        "cm-1",
        "absorbance",
    ),
    "a.12": (made.opus(X, [(1, 1, Y), (2, 1, WHITE)]), "cm-1", "intensity"),
    "a.SPA": (made.omnic(X[::-1], Y[::-1]), "cm-1", "absorbance"),
    "nm.spa": (made.omnic(X, Y, ordinate=11, axis=3), "nm", "reflectance (%)"),
    "a.spc": (made.spc(X, Y, has_x=True, ordinate=128), "cm-1", "transmittance"),
    "whole.spc": (made.spc(X, Y, exponent=3), "cm-1", "absorbance"),
    "a.asd": (made.asd(X, Y * WHITE, WHITE), "nm", "reflectance"),
    "a.001": (made.asd(X, Y, None), "nm", "intensity"),
}
TEXTS = {
    "a.jdx": (made.jcamp(X, f"900 {WHOLE}"), "cm-1", "absorbance"),
    "blocks.dx": (
        "##TITLE=all\n##BLOCKS=2\n"
        + made.jcamp(X, lines(X, DARK), "##XYPOINTS=(XY..XY)", "Export: Dark spectrum")
        + made.jcamp(X, PAIRS.replace(".", ","), "##XYPOINTS=(XY..XY)")
        + "##END=",
        "cm-1",
        "absorbance",
    ),
    "a.dpt": (lines(X[::-1], Y[::-1], separator=","), "", ""),
    "exponents.csv": ("".join(f"{x:+e};{y:e}\n" for x, y in zip(X, Y, strict=True)), "", ""),
    "ocean.txt": (OCEAN + lines(X, Y, mark=",") + ">>>>>End<<<<<", "nm", ""),
    "a.jaz": (OCEAN + "W\tD\tR\tS\tP\n" + lines(X, DARK, WHITE, COUNTS, Y), "nm", ""),
    "a.ttt": (
        "08U1- \nIntegration time: 100,00 ms\nData measured with spectrometer name: 08U1\0\0\0\n"
        "Wave   ;Dark     ;Ref      ;Sample   ;Transmittance\n"
        "[nm]   ;[counts] ;[counts] ;[counts] ;[% transmittance]\n\n"
        + lines(X, DARK, WHITE, COUNTS, Y, separator="; ", mark=","),
        "nm",
        "transmittance (%)",
    ),
    "scope.trt": (
        "Average: 2 scans\nWave ;Sample ;Dark ;Reference\n[nm] ;[counts] ;[counts] ;[counts]\n"
        + lines(X, Y, DARK, WHITE, separator=";"),
        "nm",
        "intensity",
    ),
    "corrected.txt": (
        "Average: 2 scans\nWave;Sample;Dark;Scope Corrected for Dark\n"
        + lines(X, Y + DARK, DARK, Y, separator=";"),
        "",
        "",
    ),
    "labspec.txt": (LABSPEC + lines(X, Y), "cm-1", "intensity"),
    "nirscan.csv": (
        "Method:,Column 1,,\nShift Vector Coefficients:,-5.5,0.04,-7.3e-05,,\nPGA Gain:,64,,\n"
        "Wavelength (nm),Absorbance (AU),Reference Signal (unitless),Sample Signal (unitless)\n"
        + lines(X, Y, WHITE, COUNTS, separator=","),
        "nm",
        "absorbance",
    ),
    "a.sed": (
        "Channels: 46\nData:\nWvl\tRad. (Ref.)\tRad. (Target)\tReflect. [1.0]\n"
        + lines(X, WHITE, COUNTS, Y),
        "",
        "reflectance",
    ),
    "jasco.txt": (
        "TITLE\t\nXUNITS\t1/CM\nYUNITS\tABSORBANCE\nFIRSTX\t900\nNPOINTS\t46\nXYDATA\n"
        + lines(X, Y)
        + "\n[Comments]\nSample name\t\nScans\t32\n\n4\t16\n",
        "cm-1",
        "absorbance",
    ),
    "pixels.csv": (
        "Model;BTC\nLaser;785\nPixel;Wavelength;Raman Shift;Dark;Raw data #1;Dark Subtracted #1;\n"
        + lines(np.arange(46), X / 2, X, DARK, Y + DARK, Y, separator=";", end=";"),
        "cm-1",
        "",
    ),
    "wire.txt": ("#Wave\t\t#Intensity\n" + lines(X, Y), "", "intensity"),
    "spaces.prn": (
        '"A rock"\n"Wavelength nm." "Abs."\n' + lines(X, Y, separator="  "),
        "nm",
        "absorbance",
    ),
    "plain.csv": (
        "wavelength_nm,dark,white reference,reflectance,std\n"
        + lines(X, DARK, WHITE, Y, Y / 9, separator=","),
        "nm",
        "reflectance",
    ),
}


@pytest.mark.parametrize("name", BINARY | TEXTS)
def test_each_format_gives_the_samples_spectrum_with_its_units(name):
    content, unit, ordinate = (BINARY | TEXTS)[name]
    table = read_table(saved(name, content))
    np.testing.assert_allclose(table.spectra, [Y], rtol=1e-6)
    np.testing.assert_allclose(table.axis.centres, X, rtol=1e-6)
    assert (table.axis.unit, table.ordinate) == (unit, ordinate)
    assert table.columns["sample"].tolist() == [Path(name).stem]


@pytest.mark.parametrize(
    ("name", "content", "samples"),
    [
        ("a.spg", made.omnic(X, [Y, 2 * Y]), ["scan 0", "scan 1"]),
        ("a.spc", made.spc(X, [Y, 2 * Y], exponent=2), ["a_1", "a_2"]),
        (
            "a.csv",
            "nm,Dark,Dark chocolate,Ref 2,Reference\n"
            + lines(X, DARK, Y, 2 * Y, WHITE, separator=","),
            ["Dark chocolate", "Ref 2"],
        ),
        (
            "a.txt",
            "Run 3\nWavelength\tSample 1\tSample 2\tdark\n" + lines(X, Y, 2 * Y, DARK),
            ["Sample 1", "Sample 2"],
        ),
        (
            "cary.csv",
            "Baseline 100%T,,tea,,milk,,\n"
            + "Wavelength (nm),Abs," * 3
            + "\n"
            + lines(X, WHITE, X, Y, X, 2 * Y, separator=",", end=",")
            + "\ntea\nScan rate,600\n",
            ["tea", "milk"],
        ),
        (
            "series.txt",
            LABSPEC + "\t" + lines(*np.c_[X]) + lines([0, 10], *np.c_[Y, 2 * Y]),
            ["0", "10"],
        ),
    ],
    ids=range(6),
)
def test_files_of_several_spectra_give_a_row_for_each(name, content, samples):
    table = read_table(saved(name, content))
    np.testing.assert_allclose(table.spectra, [Y, 2 * Y], rtol=1e-6)
    assert table.columns.iloc[:, 0].str.removesuffix(".0000000").tolist() == samples


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.0", made.opus(X, [(2, 1, WHITE), (1, 2, Y)]), "only references or interferograms"),
        ("a.spa", made.omnic(X, Y, axis=2), "interferogram"),
        ("a.spc", b"\0M" + made.spc(X, Y)[2:], "older one"),
        ("a.jdx", made.jcamp(X, PAIRS, "##PEAK TABLE=(XY..XY)"), "Tables of peaks"),
        ("a.jdx", made.jcamp(X, f"900 {WHOLE} 1"), "47 of its 46 points"),
        ("a.jdx", made.jcamp(X[:4], "900AJJ\n905DJ"), "fails its check"),
        ("a.txt", OCEAN + lines(X[:30], Y[:30]), "30 of its 46 points"),
        ("a.txt", OCEAN + lines(X, Y).replace("950.0", "9S0.0"), "row 26: '9S0"),
        ("a.txt", lines(X, Y) + lines(X, Y), "row 47: the wavelengths jump"),
        (
            "a.sig",
            "name= a\nunits= Radiance\ndata=\n" + lines(X, WHITE, COUNTS, Y),
            "4 columns of numbers and no names",
        ),
        (
            "a.csv",
            "Wave;Sample;Dark;Remissionsgrad\n" + lines(X, COUNTS, DARK, Y, separator=";"),
            "different quantities",
        ),
        (
            "a.csv",
            "Wavelength,dark,reference\n" + lines(X, DARK, WHITE, separator=","),
            "no sample's spectrum",
        ),
        (
            "a.csv",
            "Wavelength,a,Wavelength,b\n" + lines(X, Y, X + 1, Y, separator=","),
            "that differ",
        ),
        (
            "a.csv",
            lines(*np.outer(Y + X / 1e5, [1, 1.1, 0.9, 1.05]), separator=","),
            "first row looks like",
        ),
        ("a.sp", b"PEPE2D constant\0\0" + Y.tobytes(), "not text or another format"),
    ],
    ids=range(15),
)
def test_what_is_not_understood_is_refused(name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(name, content))


@pytest.mark.parametrize("name", BINARY)
def test_a_binary_file_that_is_cut_short_is_refused_and_damage_never_crashes(name):
    content, random = BINARY[name][0], np.random.default_rng(0)
    for length in np.linspace(0, len(content) - 1, 12).astype(int):
        with pytest.raises(InputError):
            read_table(saved(name, content[:length]))
    for _ in range(25):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(4, len(content), 8)] = random.integers(0, 128, 8)
        try:
            assert np.isfinite(read_table(saved(name, damaged.tobytes())).spectra).all()
        except InputError:
            continue


def test_blanked_channels_are_left_out():
    table = read_table(saved("a.spa", made.omnic(X, np.where(X < 910, np.nan, Y))))
    np.testing.assert_allclose(table.axis.centres, X[4:])
    assert "Left out 4 channels that have no value." in table.notes


def squeezed(value, letters="ihgfedcba@ABCDEFGHI"):
    digits = str(abs(value))
    return letters[9 + int(np.sign(value)) * int(digits[0])] + digits[1:]


@given(
    st.lists(st.sampled_from([-120, -5, 0, 5, 10, 15, 3000]), min_size=4, max_size=30), st.data()
)
def test_jcamps_compressed_forms_may_be_mixed(values, data):
    from retrieval.tables.vendors.jcamp import _decoded

    rows = [["@" if values[0] == 0 else squeezed(values[0])]]
    for before, value in itertools.pairwise(values):
        if data.draw(st.integers(0, 4)) == 0:
            rows.append([squeezed(before)] if rows[-1][-1][0] in "rqponmlkj%JKLMNOPQR" else [])
        forms = [squeezed(value), squeezed(value - before, "rqponmlkj%JKLMNOPQR"), f"{value:+}"]
        rows[-1].append(data.draw(st.sampled_from(forms if rows[-1] else forms[:1])))
    runs = ([(token, len(list(run))) for token, run in itertools.groupby(row)] for row in rows)
    texts = ("".join(t + squeezed(n, 10 * " " + "STUVWXYZs") * (n > 1) for t, n in r) for r in runs)
    assert _decoded("1@\n" + "\n".join(f"1{text}" for text in texts)).tolist() == [0, *values]


SPECTRA, FAT = np.outer([1, 3, 2, 5, 4], Y), np.array([1.0, 3, 2, 5, 4])


def dataset(data, names=(), axis=()):
    def cells(entry):
        table = np.empty((2, 2), object)
        table[:] = [["", ""], ["", ""]]
        table[1, 0] = entry
        return table

    fields = np.zeros((1, 1), [(name, object) for name in ("data", "label", "axisscale")])
    fields[0, 0] = data, cells(np.array(names, str)), cells(np.array(axis))
    return MatlabObject(fields, "dataset")


@pytest.mark.parametrize(
    "contents",
    [
        {"X": SPECTRA, "fat": FAT, "wl": X, "id": np.arange(5)},
        {"X": SPECTRA.T, "Y": [FAT, FAT + 1], "names": ["fat", "ash"], "wavelength": X},
        {"set": {"spectra": SPECTRA, "fat": FAT, "v": X}},
        {
            "X_cal": SPECTRA[:3],
            "fat_cal": FAT[:3],
            "X_test": SPECTRA[3:],
            "fat_test": FAT[3:],
            "VarLabels": X.astype(str),
        },
        {
            "a": dataset(SPECTRA, axis=X),
            "b": dataset(2 * SPECTRA, axis=X),
            "c": dataset(np.c_[FAT + 1, FAT], ["ash", "fat"]),
        },
    ],
    ids=range(5),
)
def test_matlabs_layouts_give_one_table(contents):
    savemat("a.mat", contents)
    table = read_table("a.mat")
    np.testing.assert_array_equal(table.spectra, SPECTRA)
    np.testing.assert_array_equal(table.axis.centres, X)
    np.testing.assert_array_equal(table.labels(["fat"])[:, 0], FAT)


def test_a_matlab_file_names_its_other_matrices():
    savemat("a.mat", {"m5": SPECTRA, "mp5": 2 * SPECTRA, "y": FAT})
    assert "give a.mat#mp5" in read_table("a.mat").notes[0]
    np.testing.assert_array_equal(read_table("a.mat#mp5").spectra, 2 * SPECTRA)


@pytest.mark.parametrize(
    ("files", "listed"),
    [
        (["s10.spc", "s2.spc", "s1.spc"], ["s10", "S2", "s1"]),
        (["s10.spc", "s2.spc", "s1.spc"], ["s10.spc", "s2.spc", "s1.spc"]),
        (["s10_1.spc", "s1_2.spc", "s1 (3).spc"], ["s10", "s1", "s1"]),
        (["001.spc", "010.spc", "100.spc"], [1, 10, 100]),
        (["tea/1.spc", "tea/2.spc", "milk/1.spc"], ["tea", "tea", "milk"]),
    ],
)
def test_a_folders_files_find_their_labels(files, listed):
    Path("scans").mkdir()
    fat = pd.factorize(np.array(listed))[0] + 1.5
    for name, label in zip(files, fat, strict=True):
        saved(f"scans/{name}", made.spc(X, label * Y))
    pd.DataFrame({"sample": listed, "fat": fat})[::-1].to_csv("scans/labels.csv", index=False)
    table = read_table("scans", "scans/labels.csv", targets=["fat"])
    np.testing.assert_allclose(table.spectra, table.labels(["fat"]) * Y, rtol=1e-6)
    assert len(table) == 3


def test_a_folder_names_what_it_leaves_out_and_loses_no_scan():
    for n, shift in enumerate([0, 0, 0.1, 2.5]):
        saved(f"scans/s{n}.csv", lines(X + shift, Y, separator=","))
    saved("scans/dark.csv", lines(X, DARK, separator=","))
    saved("scans/notes.csv", "who,when\nme,today\n")
    saved("scans/photo.png", b"\x89PNG\0\0")
    saved("scans/.hidden.csv", b"\0")
    table = read_table("scans")
    assert (table.columns["sample"].tolist(), len(table.axis)) == (["s0", "s1", "s2", "s3"], 45)
    assert table.notes[1:3] == (
        "Left out, as darks or references: dark.csv",
        "Left out, as no spectra: notes.csv, photo.png",
    )
    with pytest.raises(InputError, match=r"s4\.csv is damaged"):
        read_table(Path(saved("scans/s4.csv", b"900,1\n\0\0")).parent)
    with pytest.raises(InputError, match=r"s4\.csv has 20 channels"):
        read_table(Path(saved("scans/s4.csv", lines(X[:20], Y[:20]))).parent)


# A surface that reflects a tenth of the light.
TENTH = {"absorbance": 1, "reflectance": 0.1, "reflectance (%)": 10, "Kubelka-Munk": 4.05}


@pytest.mark.parametrize(("given", "wanted"), list(itertools.permutations(TENTH, 2)))
def test_ordinates_convert(given, wanted):
    table = replace(Table.from_arrays([[TENTH[given]] * 3]), ordinate=given)
    np.testing.assert_allclose(in_ordinate(table, wanted).spectra, TENTH[wanted])


@pytest.mark.parametrize("ending", [".csv", ".parquet", ".npz"])
def test_a_written_table_keeps_its_ordinate(ending):
    retrieval.write_table(read_table(saved("a.asd", BINARY["a.asd"][0])), "a" + ending)
    table = read_table("a" + ending)
    assert (table.ordinate, list(table.columns)) == ("reflectance", ["sample"])


def test_a_model_from_a_folder_converts_other_ordinates_or_refuses_them(capsys):
    fat = np.linspace(1, 2, 20)
    spectra = np.outer(fat, Y) + np.random.default_rng(0).normal(0, 1e-3, (20, 46))
    for n, spectrum in enumerate(spectra):
        saved(f"scans/s{n}.spc", made.spc(X, spectrum))
        saved(f"new/s{n}.spa", made.omnic(X, 100 * 10**-spectrum, ordinate=16))
    pd.DataFrame({"sample": [f"s{n}" for n in range(20)], "fat": fat}).to_csv("l.csv", index=False)
    assert run("train scans --labels l.csv --targets fat --model pls --out m") == 0
    assert run("predict m new --out p.csv") == 0
    assert "Converted transmittance (%) to absorbance." in capsys.readouterr().out
    np.testing.assert_allclose(pd.read_csv("p.csv")["fat"], fat, atol=0.01)
    assert run(f"predict m {saved('raw.spc', made.spc(X, COUNTS, ordinate=4))} --out p.csv") == 1
    assert "holds intensity, but the model has absorbance" in capsys.readouterr().err
    for _ in range(2):
        assert run("show scans --labels l.csv --target fat --out shown.csv") == 0
    assert "20 spectra, 46 channels from 900 to 1012.5 cm-1" in capsys.readouterr().out
    np.testing.assert_allclose(read_table("shown.csv").spectra, spectra, rtol=1e-6)


def test_show_takes_no_faulty_transit_for_a_table(capsys):
    assert run(f"show {saved('a.dpt', TEXTS['a.dpt'][0])}") == 0
    assert Path("a_shown.png").stat().st_size > 10_000
    transit = saved("b.csv", "wavelength,depth\n" + lines(X / 500, Y / 50, separator=","))
    assert run(f"show {transit}") == 1
    assert "needs wavelengths, depths and errors" in capsys.readouterr().err
    assert run(f"show {transit} --table") == 0


@pytest.mark.parametrize(
    "names",
    [
        ["Std 1", "Std 2"],
        ["Pixel 1", "Pixel 2"],
        ["Sample A", "Sample E"],
        ["Absorbance A", "Absorbance B"],
        ["raw", "cooked"],
        ["R", "T"],
    ],
)
def test_samples_may_be_named_like_other_things(names):
    header = "\t".join(["wavelength", *names])
    table = read_table(saved("a.txt", f"{header}\n{lines(X, Y, 2 * Y)}"))
    assert table.columns["sample"].tolist() == names


def test_only_names_of_darks_and_references_are_backgrounds():
    backgrounds = ["Dark", "white_ref", "Reference Signal (unitless)", "BG", "Rad. (Ref.)"]
    samples = ["Dark roast", "Ref 1", "Reference A", "white", "blank", "Dark Subtracted", "ref5"]
    assert list(filter(is_background, backgrounds + samples)) == backgrounds


POINTS = {
    "BF_lo_01_soil_cal.1": 1716,
    "RS-1.dpt": 3439,
    "2-BaSO4_0.SPA": 11_098,
    "IR.CSV": 3736,
    "TOLUENE.SPC": 801,
    "OceanOptics.spc": 3648,
    "OceanOptics_period.jdx": 3648,
    "OOusb4000.txt": 3648,
    "OO_comma.txt": 2048,
    "OceanView.txt": 2389,
    "OceanView_nonEN.txt": 2048,
    "avantes_export.ttt": 401,
    "avasoft8.txt": 401,
    "SMC1-Initial_RT.txt": 1024,
    "soil.asd": 2151,
}


def test_real_files_have_their_points(real_data):
    folder = real_data / "instruments"
    shapes = {name: (1, points) for name, points in POINTS.items()} | {"nirscan": (3, 228)}
    assert {name: read_table(folder / name).spectra.shape for name in shapes} == shapes
    for name, table in {"corn.mat": "corn_m5.csv", "NITSingleSeed.MAT": "wheat.csv"}.items():
        ours, expected = read_table(folder / name), read_table(real_data / "tables" / table)
        np.testing.assert_allclose(ours.spectra, expected.spectra, rtol=1e-4)
        np.testing.assert_array_equal(ours.axis.centres, expected.axis.centres)
        label, column = ("Oil", "Oil") if name == "corn.mat" else ("Y", "protein")
        np.testing.assert_allclose(ours.labels([label]), expected.labels([column]), rtol=1e-4)
