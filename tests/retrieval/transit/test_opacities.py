import http.server
import threading
from functools import partial
from importlib.resources import files

import h5py
import numpy as np
import pytest
from scipy.io import FortranFile

from retrieval import InputError
from retrieval.cli import main
from retrieval.transit import Bins, ForwardModel
from retrieval.transit.gases import species_in
from retrieval.transit.opacities import alkalis, builtin, exomol, selection
from retrieval.transit.opacities.caveats import Caveat
from retrieval.transit.opacities.files import open_table
from retrieval.transit.opacities.ktables import WEIGHTS, reduce_table
from retrieval.transit.opacities.selection import Opacities

EDGES = np.linspace(1, 2, 11)
BINS = Bins(EDGES[:-1], EDGES[1:])
TEMPERATURES, PRESSURES = np.array([300.0, 1000, 3400]), np.array([1e-5, 1e-2, 1, 100])
# k[pressure, temperature, bin, g], different along every axis. Each g-point holds a tenth of a bin.
K = 1e-22 * np.einsum(
    "p,t,b,g->ptbg", [1, 2, 3, 4], [1, 10, 100], 1 + np.arange(10), 3.0 ** np.arange(10)
)


def write_kta(path, gas=1, step=-1.0, k=K):
    listed = BINS.centres if step <= 0 else []
    grids = np.r_[np.arange(0.05, 1, 0.1), [0.1] * 10, 0, 0, PRESSURES, TEMPERATURES, listed, 0, 0]
    header = np.array([11 + len(grids), 10, 0, 0, 0, 4, 3, 10, gas, 0], "<i4")
    header[2:4] = np.array([1.05, step], "<f4").view("<i4")
    values = np.r_[grids, 1e20 * k.transpose(2, 0, 1, 3).ravel()]
    path.write_bytes(header.tobytes() + values.astype("<f4").tobytes())


def write_hdf5(path, sampled=False, gas="H2O"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["t"], file["p"] = TEMPERATURES, PRESSURES[::-1] * 1e5
        file["p"].attrs["units"] = "Pa"
        if sampled:
            file["bin_edges"] = 1e4 / np.arange(1.005, 2, 0.01)[::-1]
            file["xsecarr"] = K[::-1].reshape(4, 3, -1)[..., ::-1]
            file["mol_name"] = gas
        else:
            file["bin_edges"], file["weights"] = 1e4 / EDGES[::-1], np.full(10, 0.1)
            file["kcoeff"] = K[::-1, :, ::-1]


def write_taurex_ktable(path):
    with h5py.File(path, "w") as file:
        file["t"], file["p"], file["weights"] = TEMPERATURES, PRESSURES / 1.01325, np.full(10, 0.1)
        file["bin_centers"], file["kcoeff"] = 1e4 / BINS.centres[::-1], 1e-4 * K[:, :, ::-1]
        file["p"].attrs["units"], file["kcoeff"].attrs["units"] = "atm", "m^2/molecule"


def write_in_microns(path):
    write_hdf5(path)
    with h5py.File(path, "a") as file:
        file["bin_edges"][:] = EDGES[::-1]
        file["bin_edges"].attrs["units"] = "micron"


def write_poseidon(path, groups=("H2O",)):
    with h5py.File(path, "w") as file:
        for index, name in enumerate(groups):
            group = file.create_group(name)
            group["T"], group["log(P)"] = TEMPERATURES, np.log10(PRESSURES)
            group["nu"] = 1e4 / np.arange(1.005, 2, 0.01)[::-1]
            log_sigma = np.log10(K.reshape(4, 3, -1)[..., ::-1]) - 4 + index
            group["log(sigma)"] = log_sigma.astype(np.float32)


def codes(opacities):
    return {caveat.code: caveat.values for caveat in opacities.caveats()}


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("H2O_R100.ktable.TauREx.h5", write_taurex_ktable),
        ("H2O.hdf5", write_in_microns),
        ("Opacity_database_v1.3.hdf5", write_poseidon),
        ("water.kta", write_kta),
        ("h2o_R10.kta", partial(write_kta, gas=999, step=0.1)),
        ("1H2-16O__POKAZATEL.R1000.ktable.petitRADTRANS.h5", write_hdf5),
        ("sections.h5", partial(write_hdf5, sampled=True)),
    ],
)
def test_each_format_reduces_to_the_same_distribution(tmp_path, name, write):
    write(tmp_path / name)
    table = open_table(tmp_path / name)
    assert table.gas == "H2O"
    np.testing.assert_allclose(table.pressures, PRESSURES, rtol=1e-6)
    fine = np.repeat(K.transpose(2, 1, 0, 3), 2000, axis=3) ** 0.125
    shares = np.split(fine, np.round(20_000 * WEIGHTS.cumsum()[:-1]).astype(int), axis=3)
    expected = np.stack([share.mean(3) ** 8 for share in shares], axis=3)
    np.testing.assert_allclose(reduce_table(table, BINS), expected, rtol=2e-3)


def test_a_folder_sets_the_range_and_the_rest_is_built_in_and_says_so(tmp_path):
    write_kta(tmp_path / "H2O.kta")
    mixed = Opacities.load(["h2o", "CO"], tmp_path)
    assert mixed.temperatures[[0, -1]].tolist() == [300, 3400]
    assert "300-3400 K); CO from built-in (R = 200 and 100-3000 K)" in mixed.describe()
    assert (
        Caveat.HELD_ABOVE_TEMPERATURE(limit=3000, gases="CO, collision-induced absorption")
        in mixed.caveats()
    )
    tables = ForwardModel.build(BINS, mixed).extinction
    assert tables.temperatures[-4] < 3000 < tables.temperatures[-3]
    np.testing.assert_array_equal(tables.lines[1, -1], tables.lines[1, -3])
    assert mixed.covers(Bins.from_centres([0.9, 1.5, 2.0], 0.1)).tolist() == [False, True, False]


def test_a_file_is_reduced_once_until_it_changes(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(selection, "reduce_table", lambda *a: calls.append(1) or reduce_table(*a))
    write_kta(tmp_path / "H2O.kta")
    first, again = (selection.reduced(open_table(tmp_path / "H2O.kta"), BINS)[0] for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert len(calls) == 1
    write_kta(tmp_path / "H2O.kta", step=0.1, k=2 * K)
    np.testing.assert_allclose(
        selection.reduced(open_table(tmp_path / "H2O.kta"), BINS)[0], 2 * first, rtol=1e-3
    )


@pytest.mark.parametrize(("name", "write"), [("a.kta", write_kta), ("H2O.h5", write_hdf5)])
@pytest.mark.parametrize("share", [0, 0.001, 0.02, 0.9])
def test_a_cut_file_is_named(tmp_path, name, write, share):
    write(tmp_path / name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content)) // 4 * 4])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        ForwardModel.build(BINS, ["H2O"], tmp_path)


def test_folders_that_cannot_serve(tmp_path):
    with pytest.raises(InputError, match="retrieval opacity download"):
        Opacities.load(["H2O"], tmp_path)
    write_kta(tmp_path / "a.kta", k=K * np.nan)
    with pytest.raises(InputError, match="NaN"):
        ForwardModel.build(BINS, ["H2O"], tmp_path)
    with pytest.raises(InputError, match="no opacity for 'TiO'"):
        Opacities.load(["TiO"], tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        Opacities.load(["H2O"], tmp_path / "absent")


@pytest.mark.parametrize(
    ("name", "formula", "variant"),
    [
        ("1H2-16O__POKAZATEL__R15000_0.3-50mu.xsec.TauREx.h5", "H2O", ""),
        ("C-O-NatAbund__HITEMP.R1000_0.1-250mu.ktable.petitRADTRANS.h5", "CO", ""),
        ("16O-12C-32S__OYT8", "OCS", ""),
        ("12C2-1H2__aCeTY", "C2H2", ""),
        ("58Ni-1H", "NiH", ""),
        ("12CO_hitemp.h5", "CO", ""),
        ("H2O-hitemp.h5", "H2O", ""),
        ("H2O_pokazatel.h5", "H2O", ""),
        ("CH4_1000.h5", "CH4", ""),
        ("Co2.kta", "CO2", ""),
        ("Cs.h5", "Cs", ""),
        ("12C-32S__JnK", "CS", ""),
        ("59Co__Kurucz", "Co", ""),
        ("13C-16O__HITRAN", "CO", "13C-16O"),
        ("12C-18O", "CO", "12C-18O"),
        ("13CO.h5", "CO", "13CO"),
        ("CO_13_Chubb.h5", "CO", "CO_13"),
        ("56Fe_p__Kurucz", "Fe", "56Fe_p"),
        ("Fe-NatAbund_p__Kurucz", "Fe", "Fe-NatAbund_p"),
        ("Fe+", "Fe", "Fe+"),
        ("Ca_+.h5", "Ca", "Ca_+"),
        ("H-", "H", "H-"),
    ],
)
def test_names_tell_ions_and_rare_isotopologues_from_the_gas(name, formula, variant):
    assert species_in(name)[:2] == (formula, variant)


def test_petitradtrans_input_data_works_as_it_is(tmp_path):
    root, elsewhere = tmp_path / "input_data", tmp_path / "disk"
    lines, ktable = root / "opacities/lines/correlated_k", "_0.3-50mu.ktable.petitRADTRANS.h5"
    best = f"1H2-16O__POKAZATEL.R1000{ktable}"
    write_hdf5(elsewhere / "1H2-16O" / best)
    for name in ("1H2-16O__POKAZATEL.R120", "H2-O-NatAbund__Z.R1000", "1H2-18O__Z.R1000"):
        write_hdf5(elsewhere / "others" / f"{name}{ktable}")
    write_hdf5(elsewhere / "1H2-16O__Z.R1e6_0.3-28mu.xsec.petitRADTRANS.h5", sampled=True)
    write_hdf5(lines / f"CO/13C-16O/13C-16O__HITRAN.R1000{ktable}", sampled=True, gas="CO")
    write_hdf5(lines / f"Fe+/56Fe_p/56Fe_p__Kurucz.R1000{ktable}", sampled=True, gas="Fe")
    write_hdf5(lines / f"CS/12C-32S/12C-32S__JnK.R1000{ktable}")
    (lines / "H2O").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(root)
    (lines / f"48Ti-16O__Toto.R1000{ktable}").write_text("an interrupted download")
    (root / "H2O--H2O-NatAbund.ciatable.petitRADTRANS.h5").write_text("not read")
    with h5py.File(root / "CO_results.h5", "w") as file:
        file["samples"] = [1.0]

    opacities = Opacities.load(["H2O", "CO", "cs"], root)
    assert opacities.gases == ("H2O", "CO", "CS")
    assert f"H2O from POKAZATEL in {best}" in opacities.describe()
    assert "CO from built-in" in opacities.describe()
    found = codes(opacities)
    assert found[Caveat.SEVERAL_TABLES]["count"] == 4
    assert found[Caveat.ONLY_VARIANTS] == {"gas": "CO", "variants": "13C-16O"}
    assert found[Caveat.UNREADABLE_FILES] == {"files": f"48Ti-16O__Toto.R1000{ktable}"}
    for gas, message in [("Fe", "no opacity"), ("Cs", "no opacity"), ("TiO", "is damaged")]:
        with pytest.raises(InputError, match=message):
            Opacities.load([gas], root)
    (elsewhere / "1H2-16O" / best).write_text("damaged")
    assert "R1e6" in Opacities.load(["H2O"], root).describe()


def test_poseidons_database_gives_each_gas_its_own_group(tmp_path):
    groups = ("13C-16O", "CO2", "Cs", "Fe+", "H2O")
    write_poseidon(tmp_path / "Opacity_database_v1.3.hdf5", groups)
    write_poseidon(tmp_path / "Opacity_database_v1.2.hdf5")
    with h5py.File(tmp_path / "Opacity_database_cia.hdf5", "w") as file:
        file["H2-H2/log(cia)"] = [-50.0]
    for path in (tmp_path, tmp_path / "Opacity_database_v1.3.hdf5"):
        opacities = Opacities.load(["H2O", "co2", "CO"], path)
        water, dioxide, monoxide = opacities.tables
        assert water.source.endswith("v1.3.hdf5")
        assert (monoxide.source, opacities.unused) == (builtin.SOURCE, ("Cs",))
        ratio = selection.reduced(water, BINS)[0] / selection.reduced(dioxide, BINS)[0]
        np.testing.assert_allclose(ratio, 1000, rtol=1e-3)
    with pytest.raises(InputError, match="no opacity for 'CS'"):
        Opacities.load(["CS"], tmp_path)


def test_cells_are_the_built_in_grid_unless_the_users_tables_are_coarser(tmp_path):
    cells = Opacities.load(["H2O", "Na"]).cells(BINS)
    np.testing.assert_allclose(np.log(cells.high / cells.low), 1 / 200)
    assert cells.low[0] <= 1 < cells.high[0]
    assert cells.low[-1] < 2 <= cells.high[-1]
    write_hdf5(tmp_path / "H2O.h5")
    np.testing.assert_allclose(np.sort(Opacities.load(["H2O"], tmp_path).cells(BINS).low), BINS.low)


def test_the_built_in_table_is_small_credited_and_has_each_gass_band():
    data = files("retrieval.transit.opacities") / "data"
    assert sum(len(file.read_bytes()) for file in data.iterdir()) < 25e6
    assert "General Public License" in (data / "NOTICE").read_text()
    bins = Bins.from_centres(np.geomspace(0.305, 13.8, 120))
    bands = {"CO2": 4.3, "CO": 4.7, "CH4": 7.7, "SO2": 7.4, "NH3": 10.5, "H2S": 2.6, "OCS": 4.85}
    for gas, band in (bands | {"HCN": 13.8, "C2H2": 13.7}).items():
        table = builtin.gas_table(gas)
        assert table.covers(bins).all()
        mean = reduce_table(table, bins)[:, 6, 12] @ WEIGHTS
        assert bins.centres[mean.argmax()] == pytest.approx(band, rel=0.08)


@pytest.mark.parametrize(("gas", "strength", "micron"), [("Na", 0.961, 0.5892), ("K", 1.0, 0.7667)])
def test_doublets_hold_their_oscillator_strength(gas, strength, micron):
    table = alkalis.gas_table(gas)
    sigma = table.read(slice(None))[:, 13, 12, 0]
    area = sigma @ (1e4 / table.bins.low - 1e4 / table.bins.high)
    assert area == pytest.approx(8.853e-13 * strength, rel=0.01)  # pi e^2 / m c^2, in cm
    assert table.bins.centres[sigma.argmax()] == pytest.approx(micron, abs=1e-4)


def test_collisions_match_hitran(real_data):
    with FortranFile(real_data / "transit/opacity/exocia_hitran12_200-3800K.tab") as file:
        temperatures, values = file.read_reals("f8"), file.read_reals("f4").reshape(1501, 25, 9)
    for pair, index in (("H2-H2", 2), ("H2-He", 3)):
        wavelengths, nodes, ours = builtin.collision_table(pair)
        theirs = np.interp(1000, temperatures, values[420, :, index]) / 2.6868e19**2
        assert np.interp(1e4 / 4200, wavelengths, ours[:, nodes == 1000][:, 0]) == pytest.approx(
            theirs, rel=0.2
        )


@pytest.fixture
def mirror(tmp_path):
    """ExoMol's layout on this machine: a sound H2O, a web page for CO, and nothing else."""
    for gas in ("H2O", "CO"):
        (tmp_path / "site" / exomol.FILES[gas]).parent.mkdir(parents=True)
    write_hdf5(tmp_path / "site" / exomol.FILES["H2O"], sampled=True)
    (tmp_path / "site" / exomol.FILES["CO"]).write_text("<html>Down for repair</html>")
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    handler = partial(Handler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


def test_downloads_keep_only_sound_files_and_fetch_each_once(mirror, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (url, requests), folder = mirror, tmp_path / "tables"

    def download(gases):
        with pytest.raises(SystemExit):
            main(["opacity", "download", "--url", url, "--out", str(folder), "--gases", gases])
        return "".join(capsys.readouterr())

    assert "is not the expected file" in download("H2O,CO")
    assert "404" in download("H2O,CH4")
    assert f"--opacity {folder}" in download("h2o")
    assert len(requests) == 3
    assert len(list(folder.iterdir())) == 1
    assert "H2O from POKAZATEL" in Opacities.load(["H2O"], folder).describe()


def test_downloaded_tables_are_found_with_no_option(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("RETRIEVAL_DATA", str(tmp_path / "data"))
    assert "H2O from built-in" in Opacities.load(["H2O"]).describe()
    with pytest.raises(SystemExit):
        main(["opacity", "download", "--url", mirror[0], "--gases", "H2O"])
    downloaded, built_in = Opacities.load(["H2O", "CO"]).tables
    assert downloaded.source == "POKAZATEL in " + exomol.FILES["H2O"].split("/")[-1]
    assert built_in.source == builtin.SOURCE
    assert "H2O from built-in" in Opacities.load(["H2O"], "built-in").describe()
