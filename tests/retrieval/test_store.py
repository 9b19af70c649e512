import io
import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import retrieval
from retrieval import InputError
from retrieval.regressors import REGRESSORS
from retrieval.support.store import VERSION

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def file(pls, tmp_path):
    pls.save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(file, name, change):
    with zipfile.ZipFile(file) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(file, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_a_loaded_model_is_whole(pls, rocks, file, tmp_path):
    loaded = retrieval.load(file)
    pd.testing.assert_frame_equal(loaded.predict(rocks, 0.8), pls.predict(rocks, 0.8))
    pd.testing.assert_frame_equal(loaded.errors, pls.errors)
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == file.read_bytes()


@pytest.mark.parametrize("name", sorted(file.stem for file in RELEASED.glob("*.model")))
def test_released_files_predict_as_they_did(name):
    """These files stand for those that users hold. Never write them again."""
    found = retrieval.load(RELEASED / f"{name}.model").predict(RELEASED / "synthetic_spectra.csv")
    expected = pd.read_csv(RELEASED / f"{name}.csv")
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-4, atol=1e-4)


def test_every_kind_of_model_has_a_released_file():
    assert {retrieval.load(file).name for file in RELEASED.glob("*.model")} == set(REGRESSORS)


def test_a_version_1_file_is_saved_again_whole(tmp_path):
    old, spectra = retrieval.load(RELEASED / "v1_pls.model"), RELEASED / "synthetic_spectra.csv"
    old.save(tmp_path / "new")
    new = retrieval.load(tmp_path / "new")
    pd.testing.assert_frame_equal(new.predict(spectra, 0.7), old.predict(spectra, 0.7))
    assert new.notes == old.notes


def test_a_model_keeps_the_opacities_of_a_simulated_table_whatever_their_wording(rocks, tmp_path):
    def opacities(**columns):
        table = replace(rocks, columns=rocks.columns.assign(**columns))
        retrieval.train(table, "CaO", model="pls", scheme="raw").save(tmp_path / "model")
        return retrieval.load(tmp_path / "model").opacities

    assert opacities(planet_radius=1.0, opacity="ExoMol, R = 100") == ("ExoMol, R = 100",)
    assert opacities(opacity="milky, from tin oxide") == ()


def test_an_older_file_gives_up_the_opacities_in_its_notes(tmp_path):
    file = shutil.copy(RELEASED / "v3_knn.model", tmp_path)
    assert retrieval.load(file).opacities == ()
    note = b'"notes": ["Opacities: H2O from a folder.",'
    rewrite(file, "manifest.json", lambda text: text.replace(b'"notes": [', note))
    assert retrieval.load(file).opacities == ("H2O from a folder.",)


def test_a_newer_file_asks_for_an_upgrade(file):
    rewrite(
        file, "manifest.json", lambda text: json.dumps(json.loads(text) | {"version": VERSION + 1})
    )
    with pytest.raises(InputError, match=r"newer release.*Upgrade"):
        retrieval.load(file)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("manifest.json", b"{"),
        ("manifest.json", b"[]"),
        ("arrays/0.npy", npy(np.arange(7.0))),
        ("arrays/0.npy", npy(np.array([print], object))),
    ],
    ids=["no JSON", "other JSON", "wrong shape", "pickle"],
)
def test_wrong_contents_are_damage(file, name, content):
    rewrite(file, name, lambda _: content)
    with pytest.raises(InputError, match="damaged"):
        retrieval.load(file)


def test_any_cut_or_flipped_byte_is_caught_or_harmless(pls, rocks, file):
    whole, expected, caught = file.read_bytes(), pls.predict(rocks.spectra[:2]), 0
    for at in [*range(1, len(whole), len(whole) // 40), *range(len(whole) - 400, len(whole), 7)]:
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            file.write_bytes(content)
            try:
                model = retrieval.load(file)
            except InputError:
                caught += 1
            else:
                pd.testing.assert_frame_equal(model.predict(rocks.spectra[:2]), expected)
    assert caught > 140
