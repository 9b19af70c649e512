import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import retrieval
from retrieval.cli import main, options
from retrieval.preprocessing.schemes import SCHEMES
from retrieval.regressors import KNN, REGRESSORS
from retrieval.report.demo import FILES as DEMO_FILES
from retrieval.report.page import Section, write_page
from retrieval.support.outputs import check_folder


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, rocks, pls):
    monkeypatch.chdir(tmp_path)
    retrieval.write_table(rocks, "rocks.csv")
    pls.save("pls.model")

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_train_and_predict_agree_with_python(run, pls, rocks):
    code, output = run("train rocks.csv --targets SiO2,CaO --model pls --out new/m")
    assert code == 0
    assert "100 groups, by the column 'sample'" in output
    assert f"{pls.errors['rmse']['SiO2']:.3g}" in output
    assert run("predict new/m rocks.csv --out p.csv --level 0.8")[0] == 0
    result = pd.read_csv("p.csv")
    intervals = "SiO2 SiO2_low SiO2_high CaO CaO_low CaO_high"
    assert " ".join(result) == f"sample {intervals} unfamiliar unfamiliar_reason"
    pd.testing.assert_frame_equal(result, pls.predict(rocks, 0.8))


def test_several_tables_are_predicted_in_turn(run, pls, rocks):
    two = rocks.take([5, 3])
    retrieval.write_table(
        replace(two, columns=two.columns.rename(columns=str.upper)), "two.parquet"
    )
    run("predict pls.model two.parquet rocks.csv --out p.csv")
    result = pd.read_csv("p.csv")
    assert result["file"].tolist() == ["two.parquet"] * 2 + ["rocks.csv"] * 200
    assert result["SAMPLE"].notna().all()
    assert result["CaO"][:2].tolist() == pytest.approx(pls.predict(rocks)["CaO"][[5, 3]].tolist())


def test_spectra_in_columns_with_a_file_of_labels(run, rocks):
    spectra = pd.DataFrame(rocks.spectra.T, rocks.axis.centres, rocks.columns["sample"])
    spectra.to_csv("spectra.tsv", sep="\t", index_label="Wavelength (nm)")
    rocks.columns.drop_duplicates()[::-1].to_excel("labels.xlsx", index=False)
    options = "--targets CaO --model pls --scheme N --set n_components=6 --out"
    assert run(f"train spectra.tsv --labels labels.xlsx {options} a")[0] == 0
    run(f"train rocks.csv {options} b")
    pd.testing.assert_frame_equal(retrieval.load("a").errors, retrieval.load("b").errors)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train none.csv --targets CaO --out m", "none.csv does not exist"),
        ("train rocks.csv --targets CaO --out rocks.csv", "would replace an input"),
        ("train rocks.csv --targets CaO --out .", "is a folder"),
        ("train rocks.csv --targets CaO --out rocks.csv/m", "Cannot write"),
        ("train rocks.csv --targets CaO --set epochs --out pls.model", "NAME=NUMBER"),
        ("train rocks.csv --targets CaO --model cnn --set dropout=2 --out pls.model", "dropout"),
        ("train rocks.csv --targets CaO --model svm --set C=nan --out m", "finite"),
        ("compare rocks.csv --targets CaO --set C=1 --out d", "which model's C"),
        ("compare rocks.csv --targets CaO --set svm.C=-1 --out d", "svm: C"),
        ("compare rocks.csv --targets CaO --models pls,svn --out d", "Did you mean 'svm'"),
        ("compare rocks.csv --targets CaO --out rocks.csv", "Cannot write"),
        ("predict rocks.csv pls.model --out p.csv", "is not a model file"),
        ("predict pls.model rocks.csv --out pls.model", "would replace an input"),
        ("predict pls.model rocks.csv --out r.xlsx", "cannot be written as .xlsx"),
        ("predict pls.model rocks.csv --out r.PARQUET", "cannot be written as .parquet"),
        ("train rocks.csv --targets CaO --out m.csv", "cannot be written as .csv"),
        ("train rocks.csv --targets CaO --out m --report r.pdf", "cannot be written as .pdf"),
        (
            "train rocks.csv --targets CaO --labels a --labels=b --out m",
            "given only once",
        ),
    ],
)
def test_mistakes_get_one_line_and_change_no_file(run, tmp_path, line, message):
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    code, output = run(line)
    assert code == 1
    assert message in output
    assert output.count("\n") == 1
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_repeated_list_option_counts_every_time(run):
    run("simulate --n 40 --gases H2O --gases CO2,CO --out s.csv")
    assert list(pd.read_csv("s.csv").filter(regex="^log_")) == ["log_H2O", "log_CO2", "log_CO"]
    line = "train rocks.csv --targets CaO --targets SiO2 --log CaO --log SiO2 --model pls --out m"
    run(f"{line} --scheme NL")
    model = retrieval.load("m")
    assert (model.targets, list(model.intervals.logged)) == (("CaO", "SiO2"), [True, True])


def test_each_command_replaces_its_own_outputs_and_no_others(run, rocks, tmp_path):
    retrieval.write_table(replace(rocks, columns=rocks.columns[["sample"]]), "unknown.csv")
    points = np.c_[np.linspace(1, 5, 30), 0.02 + 1e-4 * np.sin(np.arange(30)), np.full(30, 1e-4)]
    np.savetxt("points.txt", points, header="wavelength depth error")
    training = "train rocks.csv --targets CaO --model pls --scheme N"
    writers = {
        f"{training} --out": ["m"],
        f"{training} --out spare --report": ["m.html"],
        "predict pls.model unknown.csv --out": ["p.csv"],
        "simulate --n 5 --out": ["s.csv", "s.npz", "s.parquet"],
        "libs gather unknown.csv --out": ["g.csv", "g.tsv", "g.npz", "g.parquet"],
        "show points.txt --out": ["o.csv"],
        "show points.txt --plot": ["o.png", "o.pdf", "o.svg"],
    }
    for line, names in writers.items():
        assert [run(f"{line} {name}")[0] for name in 2 * names] == [0] * 2 * len(names)
    assert run("compare rocks.csv --targets CaO --models pls --schemes N --out .")[0] == 0
    pd.read_csv("unknown.csv").to_csv("mine.csv", index=False)
    pd.read_csv("rocks.csv").to_parquet("mine.parquet")
    Figure().savefig("mine.png")
    before = {file.name: file.read_bytes() for file in tmp_path.glob("*.*")}
    for line, names in writers.items():
        others = ["m", "m.html", "p.csv", "s.csv", "s.npz", "o.csv", "scores.csv", "report.html"]
        for name in sorted({*others, "mine.csv", "mine.parquet", "mine.png"} - set(names)):
            assert run(f"{line} {name}")[0] == 1, (line, name)
    assert "scores.csv exists" in run("study rocks.csv --targets CaO --quick --out .")[1]
    assert {file.name: file.read_bytes() for file in tmp_path.glob("*.*")} == before


def test_the_demo_leaves_a_report_and_a_model_that_reproduces_it(run, tmp_path, monkeypatch):
    monkeypatch.setattr("retrieval.report.demo._PLANET_MODELS", "pls,mlp")
    monkeypatch.setattr("retrieval.report.demo._TRAINING_ROCKS", 30)
    monkeypatch.setattr("retrieval.report.demo._TEST_ROCKS", 10)
    assert "synthetic" in run("demo --epochs 2 --spectra 200")[1]
    assert len(pd.read_csv("demo/planets/scores.csv")) == 2 * 6
    assert "Detection knees" in (tmp_path / "demo" / "planets" / "report.html").read_text()
    page = (tmp_path / "demo" / "report.html").read_text()
    assert page.count("data:image/png") == 2
    assert check_folder("demo", DEMO_FILES)
    run("predict demo/synthetic.model demo/synthetic_test.csv --out p.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("p.csv"), pd.read_csv("demo/synthetic_predictions.csv")
    )


def test_compare_ranks_first_and_a_failed_cell_loses_no_other(run, tmp_path, monkeypatch):
    monkeypatch.setattr(KNN, "_fit", lambda *_: 1 / 0)
    code, output = run(
        "compare rocks.csv --targets SiO2,CaO --models DT,knn,pls --schemes n --out d"
    )
    assert code == 1
    assert "knn with N: ZeroDivisionError" in output
    scores = pd.read_csv("d/scores.csv")
    assert " ".join(scores) == "model scheme target mae rmse r2 train_seconds"
    assert scores["model"].tolist() == ["dt", "dt", "pls", "pls"]
    page = (tmp_path / "d" / "report.html").read_text()
    assert page.index("Failed: knn") < page.index("that of pls with N") < page.index("<img")
    assert page.count("data:image/png") == page.count("<img") == 5


def test_help_names_every_model_and_scheme():
    assert (", ".join(REGRESSORS), ", ".join(SCHEMES)) == (options.MODELS, options.SCHEMES)


def test_pages_keep_text_as_text(tmp_path):
    text = "<script>"
    write_page(tmp_path / "p.html", text, [Section(text, [text], pd.DataFrame({text: [text]}))])
    assert (tmp_path / "p.html").read_text().count("&lt;script&gt;") == 6


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "retrieval", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--targets" in done.stdout
    assert "numpy" not in done.stderr


def test_simulated_spectra_train_a_model_that_remembers_its_opacities(run):
    code, output = run("simulate --n 400 --gases H2O:-6:-3 --noise 5 --out planets.csv")
    assert code == 0
    assert "planets: each is outside the opacities' 100-3000 K" in output
    output = run("train planets.csv --targets log_H2O --model pls --scheme NL --out m")[1]
    assert "by the column 'planet'" in output
    assert retrieval.load("m").errors["r2"].item() > 0.6
    assert "R = 200 and 100-3000 K" in run("predict m planets.csv --out p.csv")[1]
