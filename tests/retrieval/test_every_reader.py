"""Each reader against each way that a file is saved, damaged or oversized."""

import io
import re
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from astropy.io import fits
from astropy.table import Table as AstropyTable
from hypothesis import given
from hypothesis import strategies as st

import retrieval
from retrieval import InputError, Table, libs, transit
from retrieval.libs.databases import read_compositions
from retrieval.support import files
from retrieval.transit.opacities.files import open_table
from retrieval.transit.surveys import SurveyModel, read_catalogue

RELEASED = Path(__file__).parent / "released"
RANDOM = np.random.default_rng(0)
NAMES = ["<script>", "=1+1", "Mauna Loa, 1984", 'the "grey" one', "Ångström", "f", "g", "h"]
MICRONS = np.linspace(1.125, 2.875, 8)
DEPTHS = (0.0187 + 1e-4 * RANDOM.random((8, 8))).round(7)
SPECTRA = pd.DataFrame({"sample": NAMES, "CaO": MICRONS + 3.0625}).join(
    pd.DataFrame(DEPTHS, columns=list(map(str, MICRONS)))
)
PLANETS = pd.DataFrame({"planet": NAMES, "temperature": 500 * MICRONS}).assign(
    planet_radius=1.25, planet_mass=0.35, star_radius=0.94
)
OBSERVED = pd.DataFrame({"wavelength": MICRONS, "width": 0.25, "depth": DEPTHS[0], "error": 5e-5})
POINTS = PLANETS.join(SPECTRA.iloc[:, 2:]).melt(list(PLANETS), None, "wavelength", "depth")
SHOTS = pd.DataFrame({"wave": 200 * MICRONS} | {f"shot{n + 1}": DEPTHS[n] for n in range(8)})


def spectra(path):
    table = retrieval.read_table(path, targets=["CaO"])
    return table.spectra, table.axis.centres


def labels(path):
    table = Table.from_arrays(DEPTHS, columns={"sample": NAMES})
    return [np.nan_to_num(retrieval.read_table(table, path, targets=["CaO"]).labels(["CaO"]))]


def planets(path):
    return [transit.read_planets(path).select_dtypes("number").fillna(0)]


def parameters(path):
    return [transit.simulate(parameters=path).rows(0).select_dtypes("number")]


def bins(path):
    return vars(transit.read_bins(path)).values()


def observation(path):
    return [transit.read_observation(path).frame()]


def catalogue(path):
    found = read_catalogue(path)
    return [found.observation(0).frame(), list(found.system(0).values())]


def correction(path):
    found = libs.Correction.read(path)
    return found.factors, found.axis.centres if found.axis else []


def compositions(path):
    return [read_compositions(path).select_dtypes("number").fillna(0)]


READERS = {
    "spectra in rows": (SPECTRA, spectra),
    "spectra in columns": (SPECTRA.set_index("sample").T.reset_index(names="wavelength"), spectra),
    "ChemCam product": (SHOTS.assign(mean=1.5), spectra),
    "labels": (SPECTRA[["sample", "CaO"]], labels),
    "planets": (PLANETS, planets),
    "parameters": (PLANETS.assign(log_H2O=-4.5), parameters),
    "bins": (OBSERVED[["wavelength", "width"]], bins),
    "observation": (OBSERVED, observation),
    "survey by planet": (PLANETS.join(SPECTRA.iloc[:, 2:]).assign(noise_ppm=50), catalogue),
    "survey by point": (POINTS.assign(error=5e-5), catalogue),
    "correction": (pd.DataFrame({"wavelength": MICRONS, "factor": DEPTHS[0]}), correction),
    "compositions": (SPECTRA[["sample", "CaO"]].rename(columns={"sample": "Target"}), compositions),
}


def text(frame, **options):
    return frame.to_csv(index=False, **options)


def european(frame):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text(frame, sep=";"))


SAVED = {
    "Windows": lambda frame: "\ufeff" + text(frame, lineterminator="\r\n"),
    "Windows code page": lambda frame: european(frame).encode("cp1252"),
    "Unicode text": lambda frame: text(frame, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "old Mac": lambda frame: text(frame, lineterminator="\r"),
    "decimal commas": european,
    "tabs": lambda frame: text(frame, sep="\t"),
    "all quoted": lambda frame: text(frame, quoting=1),
    "capitals": lambda frame: text(frame.rename(columns=str.upper)),
    "padded names": lambda frame: text(frame.rename(columns=lambda name: f" {name}\xa0")),
    "a title": lambda frame: f"Run of 3 May{',' * (frame.shape[1] - 1)}\n\n{text(frame)}",
    "empty rows": lambda frame: text(frame, lineterminator=f"\n{',' * (frame.shape[1] - 1)}\n"),
    "an empty column": lambda frame: text(frame, lineterminator=",\n"),
    "copied from Markdown": lambda frame: f"```csv\n{text(frame)}```\n",
    "no last newline": lambda frame: text(frame).rstrip(),
}


def numbers_set_to(value):
    return lambda frame: frame.assign(**dict.fromkeys(frame.select_dtypes("number"), value))


def last_column_set_to(value):
    return lambda frame: frame.assign(**{frame.columns[-1]: value})


SPOILED = {
    "no rows": lambda frame: frame[:0],
    "one row": lambda frame: frame[:1],
    "one column": lambda frame: frame.iloc[:, :1],
    "rows twice": lambda frame: pd.concat([frame, frame]),
    "columns twice": lambda frame: pd.concat([frame, frame], axis=1),
    "names shifted": lambda frame: frame.set_axis(np.roll(frame.columns, 1), axis=1),
    "names reversed": lambda frame: frame.set_axis(frame.columns[::-1], axis=1),
    **{f"all {value}": numbers_set_to(value) for value in (0, 1, -1, np.nan, np.inf, 1e300)},
    **{f"last {value}": last_column_set_to(value) for value in (0, np.nan, np.inf, "#DIV/0!")},
}


@pytest.fixture
def read(tmp_path):
    def read(reader, content, name="file.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return np.concatenate([np.ravel(part) for part in reader(tmp_path / name)])

    return read


@pytest.mark.parametrize(
    ("kind", "expected"),
    {
        "spectra in rows": [DEPTHS, MICRONS],
        "spectra in columns": [DEPTHS, MICRONS],
        "ChemCam product": [DEPTHS[5:].mean(0), 200 * MICRONS],
        "labels": [SPECTRA["CaO"]],
        "planets": [PLANETS.iloc[:, 1:]],
        "bins": [MICRONS - 0.125, MICRONS + 0.125],
        "observation": [OBSERVED],
        "survey by planet": [OBSERVED, [0.94, 0.35, 1.25]],
        "survey by point": [OBSERVED, [0.94, 0.35, 1.25]],
        "correction": [DEPTHS[0], MICRONS],
    }.items(),
)
def test_clean_text_gives_the_values_that_were_written(read, kind, expected):
    frame, reader = READERS[kind]
    np.testing.assert_allclose(read(reader, text(frame)), np.hstack(list(map(np.ravel, expected))))


def faults(read, reader, contents, name="file.csv"):
    """What gave neither finite numbers nor one line that a user can read."""
    found = {}
    for label, content in contents.items():
        try:
            if not np.isfinite(read(reader, content, name)).all():
                found[label] = "not finite"
        except InputError as error:
            if len(str(error)) > 700 or not str(error).isprintable():
                found[label] = str(error)[:200]
        except Exception as error:
            found[label] = repr(error)
    return found


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize("form", SAVED)
def test_text_as_people_save_it_reads_as_clean_text_does(read, kind, form):
    frame, reader = READERS[kind]
    np.testing.assert_array_equal(read(reader, SAVED[form](frame)), read(reader, text(frame)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", READERS)
def test_spoiled_tables_are_read_or_explained(read, kind):
    frame, reader = READERS[kind]
    assert faults(read, reader, {name: text(spoil(frame)) for name, spoil in SPOILED.items()}) == {}


@given(st.lists(st.text('a1 ,;"\n', min_size=1, max_size=6), min_size=16, max_size=16))
def test_quoted_cells_come_back_as_pandas_wrote_them(tmp_path_factory, cells):
    names, notes = ([f"x{cell}x" for cell in half] for half in (cells[:8], cells[8:]))
    path = tmp_path_factory.mktemp("quoted") / "a.csv"
    for frame in (SPECTRA.assign(sample=names), SPECTRA.assign(sample=names, note=notes)):
        for written_as in (frame, frame.replace("\n", "", regex=True)):
            path.write_text(text(written_as))
            table = retrieval.read_table(path)
            assert table.columns["sample"].tolist() == written_as["sample"].tolist()
            np.testing.assert_array_equal(table.spectra, DEPTHS)


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def hdf5(datasets):
    def write(buffer):
        with h5py.File(buffer, "w") as file:
            for name, values in datasets.items():
                sparse = isinstance(values, tuple)
                file.create_dataset(name, values, float) if sparse else file.update({name: values})

    return written(write)


def astropy_bytes(kind):
    table = AstropyTable.from_pandas(OBSERVED)
    if not kind.startswith("ascii"):
        return written(lambda buffer: table.write(buffer, format=kind))
    table.write(buffer := io.StringIO(), format=kind)
    return buffer.getvalue().encode()


def supercam_product():
    parts = {"WAVELENGTH": SHOTS[["wave"]], "SPECTRA": SHOTS.iloc[:, 1:]}
    tables = [fits.BinTableHDU(AstropyTable.from_pandas(v), name=n) for n, v in parts.items()]
    return written(fits.HDUList([fits.PrimaryHDU(), *tables]).writeto)


def opacity(path):
    return [open_table(path).read(slice(None))]


def supercam_library(path):
    return [libs.read_supercam(path).spectra]


LIBRARY = SPECTRA.rename(columns={"sample": "Target_Name", "CaO": "shift"}).assign(shift=0)
CHALLENGE = {"Planet_1/instrument_wlgrid": MICRONS, "Planet_1/instrument_spectrum": DEPTHS[0]}
SECTIONS = {"t": [300, 900], "p": [0.1, 1], "bin_edges": 1e4 / MICRONS}
FILES = {
    **{f"{kind}.csv": (text(frame).encode(), read) for kind, (frame, read) in READERS.items()},
    "spectra.xlsx": (written(SPECTRA.to_excel), spectra),
    "spectra.parquet": (SPECTRA.to_parquet(), spectra),
    "spectra.npz": (written(lambda buffer: np.savez_compressed(buffer, spectra=DEPTHS)), spectra),
    "product.fits": (supercam_product(), spectra),
    "SpectralData.hdf5": (hdf5(CHALLENGE), spectra),
    "library.csv": (b"meta,meta" + b",wvl" * 8 + b"\n" + text(LIBRARY).encode(), supercam_library),
    "observed.xlsx": (written(lambda buffer: OBSERVED.to_excel(buffer, index=False)), observation),
    "observed.ecsv": (astropy_bytes("ascii.ecsv"), observation),
    "observed.tbl": (astropy_bytes("ascii.ipac"), observation),
    "observed.fits": (astropy_bytes("fits"), observation),
    "observed.vot": (astropy_bytes("votable"), observation),
    "observed.nc": (hdf5(OBSERVED), observation),
    "H2O.h5": (hdf5(SECTIONS | {"xsecarr": np.ones((2, 2, 8))}), opacity),
    "pls.model": ((RELEASED / "v1_pls.model").read_bytes(), lambda p: [retrieval.load(p).errors]),
    "survey.model": (
        (RELEASED / "surveys" / "v3.model").read_bytes(),
        lambda path: SurveyModel.load(path).proposal.weights.values(),
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
def test_cut_and_mislabelled_files_are_read_or_explained(read, name):
    whole, reader = FILES[name]
    assert len(read(reader, whole, name))
    contents = {f"cut at {n}": whole[:n] for n in range(0, len(whole), len(whole) // 16)}
    # A crash or a failed download leaves zeros.
    contents |= {f"zeros from {n}": whole[:n].ljust(len(whole), b"\0") for n in (0, 60, -60)}
    contents |= {other: content for other, (content, _) in FILES.items()}
    contents |= {"blank": " \n\n", "UTF-16": text(SPECTRA).encode("utf-16"), "quote": '"' * 99}
    contents |= {"web page": "<!doctype html>\n<title>404 Not Found</title>\n<p>Try 2 or 3</p>"}
    assert faults(read, reader, contents, name) == {}


@pytest.mark.parametrize("kind", [kind for kind in READERS if kind != "spectra in columns"])
def test_a_table_with_a_column_twice_is_not_read_by_its_first(read, kind):
    frame, reader = READERS[kind]
    with pytest.raises(InputError):
        read(
            reader, text(pd.concat([frame, frame.iloc[:, -2:][::-1].set_axis(frame.index)], axis=1))
        )


def test_bins_keep_their_edges_beside_a_centre(read):
    edges = {"wavelength": MICRONS, "bin_lo": MICRONS - 0.01, "bin_hi": MICRONS + 0.01}
    np.testing.assert_allclose(
        read(bins, text(pd.DataFrame(edges))), np.ravel([*edges.values()][1:])
    )
    for names in (["wavelength", "left edge", "right edge"], ["wavelength", "bin_lo", "other"]):
        with pytest.raises(InputError, match=r"low and high|low or high"):
            read(bins, text(pd.DataFrame(edges).set_axis(names, axis=1)))


def workbook(*filled):
    book = openpyxl.Workbook()
    for cell in filled:
        book.active[cell] = 1
    return written(book.save)


def lying_npz():
    def write(buffer):
        with zipfile.ZipFile(buffer, "w") as archive, archive.open("spectra.npy", "w") as member:
            header = {"descr": "<f8", "fortran_order": False, "shape": (10**8, 10**5)}
            np.lib.format.write_array_header_1_0(member, header)

    return written(write)


@pytest.mark.parametrize(
    ("name", "content", "reader"),
    [
        ("a.parquet", lambda: pd.DataFrame(np.zeros((10**5, 5))).to_parquet(), spectra),
        ("a.parquet", lambda: pd.DataFrame(np.zeros((10**5, 5))).to_parquet(), bins),
        ("a.npz", lambda: written(lambda to: np.savez_compressed(to, np.zeros(10**6))), spectra),
        ("a.npz", lying_npz, spectra),
        ("SpectralData.hdf5", lambda: hdf5(dict.fromkeys(CHALLENGE, (10**11,))), spectra),
        ("a.csv", lambda: ("1," * 450_000 + "1\n") * 2, spectra),
        ("a.xlsx", lambda: workbook("A1", "XFD1048576"), spectra),
        ("a.xlsx", lambda: workbook("XFD1048576"), spectra),
    ],
)
def test_small_files_that_unpack_past_a_limit_are_refused(read, name, content, reader, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_FILE_BYTES", 1.9e6)
    with pytest.raises(InputError, match="limit"):
        read(reader, content(), name)
