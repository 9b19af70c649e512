"""A made-up instrument's format: all that it takes is the code above the test."""

import json

import numpy as np
import pandas as pd
import pytest

import retrieval
from retrieval.cli import main
from retrieval.tables import READERS, Reader, Table, has_ending


def read_scans(path, options):
    scans = json.loads(path.read_text())
    return Table.from_arrays(scans["counts"], scans["nm"], scans["notes"], unit="nm")


SCANS = Reader(has_ending(".scans"), read_scans)


def test_a_new_reader_works_in_read_table_train_and_predict(rocks, pls, tmp_path, monkeypatch):
    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code

    monkeypatch.chdir(tmp_path)
    scans = {"counts": rocks.spectra.tolist(), "nm": rocks.axis.centres.tolist()}
    (tmp_path / "a.SCANS").write_text(json.dumps(scans | {"notes": rocks.columns.to_dict("list")}))
    with pytest.raises(retrieval.InputError):
        retrieval.read_table("a.SCANS")
    monkeypatch.setattr("retrieval.tables.reading.READERS", [SCANS, *READERS])
    np.testing.assert_array_equal(retrieval.read_table("a.SCANS").spectra, rocks.spectra)
    assert run("train a.SCANS --targets SiO2,CaO --model pls --out a.model") == 0
    assert run("predict a.model a.SCANS --out a.csv") == 0
    np.testing.assert_allclose(pd.read_csv("a.csv")["CaO"], pls.predict(rocks)["CaO"])
