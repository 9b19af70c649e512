import h5py
import numpy as np
import pandas as pd
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import netcdf_file

from retrieval import InputError, write_table
from retrieval.transit import ARIEL, Bins, Observation, read_observation, simulate
from retrieval.transit.observations import is_observation

EDGES = np.geomspace(1, 5, 31)
W, DW = (EDGES[1:] + EDGES[:-1]) / 2, np.diff(EDGES)
D, E = 0.021 + 3e-4 * np.sin(5 * W), 5e-5 * W
R, RE = D**0.5, E / (2 * D**0.5)
PLANET = {"star_radius": 0.939, "planet_radius": 1.279}


def text(header, *columns, separator=" "):
    rows = (separator.join(f"{value:.12g}" for value in row) for row in zip(*columns, strict=True))
    return "\n".join([header, *rows]) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "spectrum.txt").write_text(content, encoding="utf-8")
        return read_observation(tmp_path / "spectrum.txt", **options)

    return read


def assert_is_the_spectrum(found, widths=1e-6):
    np.testing.assert_allclose([found.wavelength, found.depth, found.error], [W, D, E], rtol=1e-6)
    np.testing.assert_allclose(found.width, DW, rtol=widths)


def csv(header, *columns):
    return text(header, *columns, separator=",")


FORMS = {
    "ours": csv("wavelength_um,width_um,depth,error", W, DW, D, E),
    "POSEIDON": text("", W, DW / 2, D, E),
    "TauREx": text("", W[::-1], D[::-1], E[::-1], DW[::-1]),
    "petitRADTRANS": csv(
        "# Wavelength [micron], Bins [micron], Flux [(Rp/Rstar)^2], Error [(Rp/Rstar)^2]",
        W,
        DW,
        D,
        E,
    ),
    "exoTEDRF": csv("# Target: X\n#\nwave,wave_err,dppm,dppm_err", W, DW / 2, 1e6 * D, 1e6 * E),
    "Archive": csv(
        "CENTRALWAVELNG,BANDWIDTH,PL_TRANDEP,PL_TRANDEPERR1,PL_TRANDEPERR2,PL_RATROR,PL_RATRORERR1",
        *(W, DW, 100 * D, 120 * E, -80 * E, R, RE),
    ),
    "Eureka!": text("wavelength bin_width rp_value rp_errorneg rp_errorpos", W, DW / 2, R, RE, RE),
    "Eureka!'s second planet": text(
        "wavelength bin_width rp_pl1_value rp_pl1_errorneg rp_pl1_errorpos", W, DW / 2, R, RE, RE
    ),
    "Eureka! with no eclipse": text(
        "wavelength bin_width tr_depth tr_depth_errneg tr_depth_errpos ecl_depth ecl_depth_errneg",
        *(W, DW / 2, D, E, E, np.nan * D, np.nan * D),
    ),
    "both transit and eclipse": csv(
        "wave,width,transit_depth,transit_depth_err,eclipse_depth,eclipse_err",
        W,
        DW,
        D,
        E,
        D / 9,
        E,
    ),
    "a depth called flux": text("#wavelength bins flux error", W, DW, D, E),
    "Tiberius": text(
        r"# Wavelength bin centre ($\AA$), wavelength bin full width ($\AA$), Rp/Rs, "
        "Rp/Rs +ve error, Rp/Rs -ve error, u1, u1 +ve error, u1 -ve error",
        *(1e4 * W, 1e4 * DW, R, 1.1 * RE, 0.9 * RE, W / 9, E, E),
    ),
    "two limbs": csv(
        "wave,wave_err,dppm,dppm_err,dppm2,dppm2_err",
        *(W, DW / 2, 1e6 * D - 200, 1.2e6 * E, 1e6 * D + 200, 1.6e6 * E),
    ),
    "a ratio and its square": csv("wave,width,rprs,rprs2,rprs2_err", W, DW, R, D, E),
    "wavenumbers": text("# wavenumber width depth error", 1e4 / W, 1e4 * DW / W**2, D, E),
    "wavenumbers in a remark": text("# First column in cm^-1", 1e4 / W, 1e4 * DW / W**2, D, E),
    "wavenumbers as well": csv("wn (cm-1),wavelength,width,depth,err", 1e4 / W, W, DW, D, E),
    "radius ratio": csv(
        "Wavelength (nm), Width (nm), Rp/R*, Rp/R* error", 1e3 * W, 1e3 * DW, R, RE
    ),
    "its square": text("# wave,bin_width,(rp/rs)**2,(rp/rs)**2_err", W, DW, D, E),
    "edges": text("wl_min wl_max RpRs2 sigma", EDGES[:-1], EDGES[1:], D, E, separator="\t"),
    "bare edges": text("", EDGES[:-1], EDGES[1:], 1e6 * D, 1e6 * E),
    "two units": text(
        "Wavelength (Å)  Width  Depth (%)  Error (ppm)", 1e4 * W, 1e4 * DW, 100 * D, 1e6 * E
    ),
    "two errors": text("", W, DW, 100 * D, -90 * E, 110 * E),
    "a hint": text("# Rp/Rs, with 68% errors", W, DW, R, RE),
    "a false hint": text("# A transit, not an eclipse; errors near 100 ppm", W, DW, D, E),
    "unknown names": csv("a,b,c,d", W, DW, D, E),
    "row numbers": csv(",wave,width,depth,err", range(30), W, DW, D, E),
    "spreadsheet": "WASP-39 b, visit 2;;;\n\n"
    + text("WAVELENGTH;Half Width;Transit Depth;Uncertainty", W, DW / 2, D, E, separator=";")
    .replace(".", ",")
    .replace("\n", "\r\n\r\n"),
}


@pytest.mark.parametrize("planet", [{}, PLANET], ids=["alone", "with radii"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_spectrum(read, form, planet, tmp_path):
    assert_is_the_spectrum(read(FORMS[form], **planet))
    assert is_observation(tmp_path / "spectrum.txt") or form == "unknown names"


@pytest.mark.parametrize("ending", ["ecsv", "tbl", "fits", "vot", "nc", "cdf", "xlsx", "parquet"])
def test_every_container_gives_the_same_spectrum(tmp_path, ending):
    names = "central_wavelength", "bin_half_width", "transit_depth", "transit_depth_error"
    units = ["nm", "nm", "%", "%"]
    columns = dict(zip(names, (1e3 * W, 500 * DW, 100 * D, 100 * E), strict=True))
    path = tmp_path / f"spectrum.{ending}"
    if ending == "nc":
        with h5py.File(path, "w") as file:
            for (name, values), unit in zip(columns.items(), units, strict=True):
                file.create_dataset(name, data=[*values, -9]).attrs.update(
                    units=unit, _FillValue=-9
                )
    elif ending == "cdf":
        with netcdf_file(path, "w") as file:
            file.createDimension("n", 30)
            for (name, values), unit in zip(columns.items(), units, strict=True):
                variable = file.createVariable(name, "d", ("n",))
                variable[:], variable.units = values, unit
    elif ending in ("xlsx", "parquet"):
        frame = pd.DataFrame(columns).rename(columns={names[0]: "wavelength_nm"})
        frame.to_excel(path) if ending == "xlsx" else frame.to_parquet(path)
    else:
        kind = {"ecsv": "ascii.ecsv", "tbl": "ascii.ipac", "vot": "votable"}.get(ending, ending)
        Table(columns, units=units if ending != "fits" else units[:2] + [""] * 2).write(
            path, format=kind
        )
    assert_is_the_spectrum(read_observation(path))


def test_missing_widths_are_filled_within_each_order_and_bad_rows_are_counted(read):
    rows = [np.r_[a, a[:10] + shift] for a, shift in ((W, 1e-3), (D, 0), (E, 0))]
    order, quality = np.repeat([1, 2], [30, 10]), np.arange(40) == 39
    content = csv("wave,depth,error,order,quality", *rows, order, quality) + "6,nan,1e-4,1,0\n"
    found = read(content)
    assert (len(found), len(found.instruments)) == (39, 1)
    np.testing.assert_allclose(found.width, np.interp(found.wavelength, W, DW), rtol=0.04)
    assert "Dropped 1 with a missing value. Dropped 1 flagged as bad." in found.notes[0]


def test_a_radius_ratio_near_zero_keeps_its_large_error(read):
    found = read(text("wave rp/rs err", W, np.r_[R[:-1], 0.0005], np.r_[RE[:-1], 0.08]))
    np.testing.assert_allclose(found.error, np.r_[E[:-1], 0.0064], rtol=1e-4)


def test_photometric_bands_need_their_widths(read):
    waves = np.r_[np.linspace(1.1, 1.64, 28), 3.55, 4.49]
    with pytest.raises(InputError, match=r"points at 3.55, 4.49 µm .* widths"):
        read(text("", waves, D, E))
    widths = np.r_[np.full(28, np.nan), 0.75, 1]
    found = read(csv("wave,depth,err,full_width", waves, D, E, widths))
    np.testing.assert_allclose(found.width, np.nan_to_num(widths, nan=0.02))
    ariel = read(text("", ARIEL.centres, np.resize(D, 52), np.resize(E, 52)))
    np.testing.assert_allclose(ariel.width, ARIEL.widths)


def test_a_slip_in_the_first_row_is_reported(read):
    content = csv("wavelength,depth,error", W, D, E).replace("error\n", "error\nabout ")
    with pytest.raises(InputError, match="row 2, column 'wavelength': 'about 1"):
        read(content)


def test_a_hash_within_a_cell_is_no_comment(read):
    rows = [f"{w},{d},1e-4,visit #{1 + (w > 3)} # checked" for w, d in zip(W, D, strict=True)]
    found = read("\n".join(["wave,depth,err,instrument", "# 9,9,9,x", *rows]))
    assert (len(found), found.instruments) == (30, ("visit #1", "visit #2"))


def test_cells_in_percent_say_their_unit(read):
    found = read("wave,depth,err\n1,0.030%,0.001%\n2,0.031%,0.001%\n")
    np.testing.assert_allclose([found.depth, found.error], [[3e-4, 3.1e-4], [1e-5, 1e-5]])


def test_a_collapsed_error_bar_cannot_outweigh_the_spectrum(read):
    found = read(
        text("", W, np.where(np.arange(30) == 7, 0.009, D), np.where(np.arange(30) == 7, 1e-9, E))
    )
    np.testing.assert_allclose(found.depth, np.delete(D, 7))
    assert "Dropped 1 at 1.49" in found.notes[0]


@pytest.mark.parametrize(
    ("content", "message", "settled_by"),
    [
        (text("", W, DW, R, RE), "--depth-unit", {"depth_unit": "ratio"}),
        (text("", W, DW, R, RE), "--star-radius", PLANET),
        (text("", 1e4 / W, 1e4 * DW / W**2, D, E), "cm-1", {"wavelength_unit": "cm-1"}),
        (text("wave width flux err", W, DW, 100 * D, 100 * E), "--depth-unit", {"depth_unit": "%"}),
        (
            text("wave width depth_morning depth_evening err", W, DW, D, 1.02 * D, E),
            "two limbs",
            {"columns": "wavelength,width,depth,skip,error"},
        ),
        (text("", W, D, DW, E), "--columns", {"columns": "wavelength,depth,width,error"}),
        (
            text("wave_um width depth err", W / 1e3, DW / 1e3, D, E),
            "--wavelength-unit",
            {"wavelength_unit": "mm"},
        ),
        (text("wave width depth_ppm err", W, DW, D, E), "--depth-unit", {"depth_unit": "fraction"}),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(read, content, message, settled_by):
    with pytest.raises(InputError, match=message):
        read(content)
    assert_is_the_spectrum(read(content, **settled_by))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (text("wave fp/fs err", W, D / 10, E), {}, "emission"),
        (text("# Eclipse depths", W, D / 10, E), {}, "emission"),
        (text("# Dayside spectrum\nwave depth err", W, D / 10, E), {}, "emission"),
        (text("# Rp/Rs", W, D, E), {}, r"--depth-unit \(fraction, ratio"),
        (text("wave tr_depth ecl_depth err", W, np.nan * D, D, E), {}, "emission"),
        (text("wave rp_value rp2_value rp_error", W, R, 1.01 * R, RE), {}, "two limbs"),
        (text("wave flux[Jy] err", W, D, E), {}, "emission"),
        (text("", W, D / 10, E), PLANET, "not an eclipse"),
        (text("wave depth err", W, D, E * (W > 1.1)), {}, "row 2: the error must be positive"),
        (text("wave depth err", W, np.where(W > 4.8, 1.2, D), E), {}, "row 31: the depth is 100%"),
        (text("wave depth err", W, -D, E), {}, "median depth"),
        (text("wave depth err", W, D, 1e6 * E), {}, "errors are over ten times"),
        (text("wave depth err", W, 1e6 * D, E), {}, "no instrument reaches"),
        (text("wave depth", W, D), {}, "needs wavelengths, depths and errors"),
        (text("wave depth err", 3000 + 100 * W, D, E), {}, r"--wavelength-unit \(nm, angstrom"),
        (text("wave width depth err", W, DW / 4, D, E), {}, "--widths half"),
        (text("wave depth err", W, D, E) + "5.1 0.02\n", {}, "row 32: 2 cells"),
        (text("wave depth err", W, D, E) + "5.1 O.02 1e-4\n", {}, "row 32, column 'depth'"),
        (text("wave depth err", W, D, E), {"widths": ["half", "full"]}, "once for each"),
        (text("wave depth err", W, D, E), {"star_radius": 1}, "or neither"),
        (text("wave depth err", W, D, E).replace("\n", "\n#REF! 0.02 1e-4\n", 1), {}, "'#REF!'"),
        ("# only words\n", {}, "no rows of numbers"),
        ("# %ECSV 1.0\n# ---\nx\n", {}, "not readable as ecsv"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_refusals_name_their_cause(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


def test_files_are_instruments_and_survive_a_round_trip(tmp_path):
    paths = [tmp_path / "red.txt", tmp_path / "blue.txt"]
    paths[0].write_text(text("", W[12:], DW[12:], R[12:], RE[12:]))
    paths[1].write_text(text("", W[:12], DW[:12], D[:12], E[:12]))
    found = read_observation(paths, depth_unit=["ratio", "auto"])
    assert_is_the_spectrum(found)
    assert (found.instruments, found.instrument[0]) == (("red", "blue"), 1)
    pd.testing.assert_frame_equal(read_observation(found.frame()).frame(), found.frame())
    with pytest.raises(InputError, match="given twice"):
        read_observation([paths[1]] * 2)


@pytest.mark.parametrize(
    ("depth", "shift", "fault"),
    [
        (lambda w: 0.0215 + 3e-4 * np.sin(5 * w), 0.02, None),
        (lambda w: 0.021 + 3e-4 * np.sin(5 * w) + 0.01 * (np.abs(w - 2) < 0.04), 0, None),
        (lambda w: 0.024 + 0 * w, 5, None),
        (lambda w: 0.0215 + 9e-4 * np.sin(5 * w), 0.02, "they still differ by"),
        (lambda w: 0.026 + 3e-4 * np.sin(5 * w), 0.02, "levels differ by 5,0"),
        (lambda w: 0.0105 + 0 * w, 5, "levels differ by 10,"),
    ],
    ids=["an offset", "a spike", "a step", "other features", "another level", "half the depth"],
)
def test_files_of_different_planets_are_refused(depth, shift, fault):
    waves = np.linspace(1, 4, 120) + shift
    noise = np.random.default_rng(0).normal(0, 3e-5, 120)
    files = [
        pd.DataFrame({"wave": W, "width": DW, "depth": D, "error": 3e-5}),
        pd.DataFrame({"wave": waves, "depth": depth(waves) + noise, "error": 3e-5}),
    ]
    if fault is None:
        assert len(read_observation(files)) == 150
    else:
        with pytest.raises(InputError, match=f"disagree far beyond their errors.*{fault}"):
            read_observation(files)


def test_real_instruments_of_one_planet_agree(real_data):
    paths = sorted((real_data / "transit/spectra").glob("wasp39b_*"))
    limbs = [path for path in paths if path.stem.endswith("ning")]
    whole = [path for path in paths if path not in limbs]
    assert len(read_observation(whole).instruments) == len(whole) >= 10
    with pytest.raises(InputError, match="disagree"):
        read_observation([whole[0], limbs[0]])


def test_tables_of_spectra_are_not_observations(tmp_path):
    write_table(simulate(3).table(), tmp_path / "rows.csv")
    (tmp_path / "columns.csv").write_text(csv("wavelength,a,b", W, D, D))
    (tmp_path / "bare.csv").write_text(csv(",".join(map(str, W)), *np.tile(D, (40, 1)).T))
    write_table(simulate(3, noise=20).table(), tmp_path / "noisy.parquet")
    (tmp_path / "narrow.csv").write_text(csv("planet,1,2,3", range(30), D, D, D))
    assert not any(map(is_observation, tmp_path.iterdir()))


@given(st.integers(0, 10_000))
def test_rebinning_is_exact_for_steps_and_conserves_flux(seed):
    random = np.random.default_rng(seed)
    edges = np.sort([1, 5, *random.uniform(1, 5, 6)])
    found = Observation.from_arrays(W, DW, D, E).rebinned(Bins(edges[:-1], edges[1:]))
    integral = np.interp(edges, EDGES, np.r_[0, (D * DW).cumsum()])
    np.testing.assert_allclose(found.depth * found.width, np.diff(integral), rtol=1e-7)


def test_rebinning_a_line_gives_its_midpoints_and_overlaps_count_once():
    bins = Bins(EDGES[:-1:10], EDGES[10::10])
    line = Observation.from_arrays(W, DW, 0.02 + 1e-3 * W, E).rebinned(bins)
    np.testing.assert_allclose(line.depth, 0.02 + 1e-3 * bins.centres, rtol=1e-12)
    twice = Observation.from_arrays([1.5, 1.5, 2.5], 1, [0.01, 0.02, 0.03], [1e-4, 2e-4, 1e-4])
    found = twice.rebinned(Bins.from_centres([2], 2))
    assert found.depth.item() == pytest.approx((0.012 + 0.03) / 2)
    assert found.error.item() == pytest.approx(1e-4 * np.sqrt(0.8 + 1) / 2)
    with pytest.raises(InputError, match="less than half of 1 of the 2 bins"):
        twice.rebinned(Bins.from_centres([2, 3.1], 1))


def test_pooling_keeps_all_the_information_about_a_level_and_instruments_apart():
    cells = Bins(np.array([1, 2.0, 3]), np.array([2, 3, 5.0]))
    levels = np.array([0.02, 0.021, 0.022])
    depths = (Bins(EDGES[:-1], EDGES[1:]).overlaps(cells) @ levels) / DW
    pooled, binning = Observation.from_arrays(W, DW, depths, E, np.arange(30) % 2).pooled(cells)
    assert sorted(pooled.instrument) == [0, 0, 0, 1, 1, 1]
    np.testing.assert_allclose(binning @ levels, pooled.depth)
    assert (pooled.error**-2).sum() == pytest.approx((E**-2).sum())


def test_every_real_file_is_read_or_refused_for_its_reason(real_data):
    refused = {"wasp17b_eclipse.tbl": "emission", "trappist1b_wrong_unit.spec": "--wavelength-unit"}
    depths = {"wasp39b": 0.0213, "wasp107b": 0.0206, "k2": 0.0029, "taurex": 0.0105}
    depths |= {"wasp17b": 0.0152, "hatp18b": 0.0188, "morning": 0.0106, "evening": 0.011}
    for path in (real_data / "transit/spectra").iterdir():
        if path.name in refused:
            with pytest.raises(InputError, match=refused[path.name]):
                read_observation(path)
            continue
        found = read_observation(path)
        expected = next(depths[word] for word in path.stem.split("_")[::-1] if word in depths)
        assert np.median(found.depth) == pytest.approx(expected, rel=0.02)
        assert 1e-5 < np.median(found.error) < 5e-4
        steps = np.diff(found.wavelength)
        assert np.median(found.width[1:] / steps.clip(1e-9)) == pytest.approx(1, abs=0.1)
