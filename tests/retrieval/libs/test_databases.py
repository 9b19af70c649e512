import numpy as np
import pytest

import retrieval
from retrieval import InputError, libs
from retrieval.calibration.replicates import group_rows
from retrieval.cli import main
from retrieval.libs import archive, databases
from tests.retrieval.libs import pds

CHEMCAM, SUPERCAM, FILES = pds.both(rocks=12, channels=900)
LIBRARY = archive.FOLDERS["supercam"] + databases.LIBRARY


@pytest.fixture
def files(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return dict(FILES)


@pytest.fixture
def server(files):
    with pds.serving(files) as running:
        yield running


def test_chemcam_resumes_and_is_joined_by_any_of_its_names(server, tmp_path, capsys):
    server.cut.add(next(name for name in FILES if name.endswith("7_1_ccs.csv")))
    for code in (1, 0):
        with pytest.raises(SystemExit, match=str(code)):
            main(["libs", "download", "ChemCam", "--url", server.url, "--out", str(tmp_path)])
    output = capsys.readouterr()
    assert "Run the command again" in output.err
    assert "24 spectra of 12 samples" in output.out
    assert sum(path.endswith("_ccs.csv") for path, _ in server.asked) == 25
    assert not any("unlisted" in path or path.endswith(".lbl") for path, _ in server.asked)
    table = retrieval.read_table(tmp_path / "chemcam.parquet")
    rock, replicate = table.columns["file"].str.extract(r"(\d+)_(\d)").astype(int).to_numpy().T
    np.testing.assert_allclose(table.spectra, CHEMCAM.spectra[rock] * (1 + replicate[:, None]))
    np.testing.assert_array_equal(table.labels(["MnO"]), CHEMCAM.labels(["MnO"])[rock])
    assert str(group_rows(table, ["SiO2"])) == "12 groups, by the column 'sample'"


def test_files_that_are_damaged_or_unknown_are_named_and_left_out(server, files, tmp_path):
    short, empty = (name for name in FILES if name.endswith(("/1_0_ccs.csv", "/2_0_ccs.csv")))
    files[short], files[empty] = b"\n".join(FILES[short].split(b"\n")[:500]), b"# nothing\n"
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "a_ccs.csv").write_bytes(FILES[short])
    table = libs.download_database("chemcam", tmp_path, server.url)
    assert len(table) == 22
    for part in ("No composition for mine", "1_0_ccs.csv has only", "2_0_ccs.csv has no table"):
        assert part in " ".join(table.notes)


def test_a_name_that_two_compositions_share_matches_neither(tmp_path):
    text = "Target,Spectrum Name,Sample Name,SiO2\na,b,same,1\nb,c,same,2\nd,e,twin,3\nf,g,twin,3\n"
    (tmp_path / "c.csv").write_text(text)
    found = databases.read_compositions(tmp_path / "c.csv")["SiO2"]
    assert "same" not in found
    assert found[["b", "c", "twin"]].tolist() == [2, 2, 3]


@pytest.mark.parametrize("changes", [False, True])
def test_supercam_goes_on_from_where_it_was_cut_unless_it_changed(server, files, tmp_path, changes):
    if changes:
        files[LIBRARY] = FILES[LIBRARY].replace(b"Rock", b"Older")
    server.cut.add(LIBRARY)
    with pytest.raises(InputError, match="again"):
        libs.download_database("supercam", tmp_path, server.url)
    files[LIBRARY] = FILES[LIBRARY]
    table = libs.download_database("supercam", tmp_path, server.url)
    assert server.asked[-1][1] not in (None, "bytes=0-")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [FILES[LIBRARY]]
    np.testing.assert_array_equal(table.spectra, SUPERCAM.spectra)
    np.testing.assert_array_equal(table.labels(["K2O"]), SUPERCAM.labels(["K2O"]))
    assert table.columns["sample"].tolist() == SUPERCAM.columns["sample"].tolist()
    assert "Left out 12" in table.notes[0]


def test_a_web_page_or_a_cut_library_is_refused(server, files, tmp_path):
    files[LIBRARY] = b"<html>\nDown for repair</html>"
    with pytest.raises(InputError, match="not the expected file"):
        libs.download_database("supercam", tmp_path, server.url)
    assert not list(tmp_path.iterdir())
    (tmp_path / "cut").write_bytes(FILES[LIBRARY][:-3000])
    with pytest.raises(InputError, match="cut short"):
        libs.read_supercam(tmp_path / "cut")
