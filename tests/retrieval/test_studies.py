import os
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import retrieval
from retrieval import InputError
from retrieval.cli import main
from retrieval.libs.synthetic import synthetic_rocks
from retrieval.report.study import write_pooled_study
from retrieval.studies import DESIGNS, Design, pooled_study
from retrieval.studies.fits import Fits
from retrieval.studies.statistics import paired_test
from retrieval.support import outputs
from retrieval.support.running import Task, running, stop_if_cancelled

TABLE, TARGETS = synthetic_rocks(40, replicates=2, channels=12), ["SiO2", "CaO"]
DESIGN = Design(
    2,
    3,
    {"l2": [{"l2": 30.0}, {"l2": 1e-4}], "divergence": [{"weight": 1.0, "paired": True}]},
    {"divergence+l2": ("divergence", "l2")},
)


def study(table=TABLE, **options):
    return retrieval.study(table, TARGETS, design=DESIGN, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("study")


@pytest.fixture(scope="module")
def found(folder):
    return study(out=folder)


def test_the_papers_design_has_its_grids():
    paper = DESIGNS["paper"]
    assert (paper.runs, paper.epochs) == (15, 500)
    assert list(map(len, paper.candidates.values())) == [6, 6, 7, 12, 20, 20, 20]
    assert [design.fits for design in DESIGNS.values()] == [1380, 200, 36, 32]
    with pytest.raises(InputError, match="no strength"):
        Design(2, 1, {"a": [{"epochs": 3}]})


def test_a_pooled_study_tests_ratios_over_tables(found, tmp_path):
    other = synthetic_rocks(40, replicates=2, channels=12, seed=1)
    tables = {"a": (TABLE, TARGETS), "b": (other, TARGETS)}
    pooled = pooled_study(tables, design=DESIGN, label_noise=0.5, out=tmp_path)
    logs = []
    for one in pooled.studies.values():
        rmse = one.runs.query("target == '(standardised)'").groupby("model")["rmse"]
        mean = np.log(rmse.apply(stats.gmean))
        logs.append((mean["divergence"] - mean["none"] + mean["divergence+l2"] - mean["l2"]) / 2)
    test = pooled.tests.iloc[0]
    assert (test["model"], test["tables"]) == ("with divergence", 2)
    expected = np.expm1(stats.ttest_1samp(logs, 0).confidence_interval())
    np.testing.assert_allclose(test[["low", "high"]].astype(float), expected)
    np.testing.assert_array_equal(pooled.studies["a"].labels, TABLE.labels(TARGETS))
    assert pooled.studies["a"].runs["rmse"].mean() != found.runs["rmse"].mean()
    write_pooled_study(pooled, tmp_path)
    assert "The divergence changes" in (tmp_path / "report.html").read_text()


def test_splits_keep_replicates_and_rmse_is_a_root_mean_square(found):
    assert (found.tested.sum(1) == 8).all()
    assert (found.tested[:, ::2] == found.tested[:, 1::2]).all()
    assert found.overlap == 1 / 8
    gaps = found.trials["l2", 1].predictions - TABLE.labels(TARGETS)[found.tested[1]]
    rmse = found.runs.query("model == 'l2' and run == 2")["rmse"]
    np.testing.assert_allclose(rmse[:3], np.sqrt([*(gaps**2).mean(0), (gaps**2).mean()]))
    assert found.methods == ["none", "l2", "divergence", "divergence+l2", "pls"]
    for run in range(2):
        parts = found.trials["l2", run].strengths | found.trials["divergence", run].strengths
        assert found.trials["divergence+l2", run].strengths == parts


def test_the_candidate_with_the_lowest_validation_error_is_kept(found, folder):
    apart = {f"only {n}": [candidate] for n, candidate in enumerate(DESIGN.candidates["l2"])}
    trials = retrieval.study(TABLE, TARGETS, design=Design(2, 3, apart), out=folder).trials
    for run in range(2):
        better, worse = sorted(trials[name, run].validation for name in apart)
        assert found.trials["l2", run].validation == better < worse


def test_test_rows_take_no_part_in_any_choice(found):
    labels = TABLE.columns.assign(SiO2=TABLE.columns["SiO2"] + 50 * found.tested[0])
    spoiled = study(replace(TABLE, columns=labels))
    for method in found.methods:
        ours, theirs = (one.trials[method, 0] for one in (found, spoiled))
        np.testing.assert_array_equal(ours.predictions, theirs.predictions)


def test_a_wrong_label_is_named_and_no_fit_learns_from_it(rocks):
    wrong = np.arange(len(rocks)) // 2 == 5
    labels = rocks.columns.assign(SiO2=rocks.columns["SiO2"] * np.where(wrong, 10, 1))
    table = replace(rocks, columns=labels)
    name, design = str(labels["sample"].iloc[10]), Design(2, 1, {})
    screened, kept = (retrieval.study(table, "SiO2", design=design, keep=k) for k in ((), name))
    assert any(name in note for note in screened.notes)
    run = int(screened.tested[:, 10].argmin()) + 1
    query = f"model == 'pls' and target == 'SiO2' and run == {run}"
    errors = [found.runs.query(query)["rmse"].item() for found in (screened, kept)]
    assert errors[0] < 0.5 * errors[1]


def test_a_study_resumes_and_a_failed_candidate_loses_no_other(found, folder, monkeypatch):
    fitted, networks = [], Fits.networks

    def counted(self, fits, *rest):
        fitted.extend(fits)
        if fits[0].strengths["l2"] == 7:
            raise MemoryError("too much")
        return networks(self, fits, *rest)

    monkeypatch.setattr(Fits, "networks", counted)
    pd.testing.assert_frame_equal(study(out=folder).scores, found.scores)
    assert not fitted
    design = replace(DESIGN, candidates={**DESIGN.candidates, "broken": [{"l2": 7}]})
    more = retrieval.study(TABLE, TARGETS, design=design, out=folder)
    assert (len(fitted), more.methods) == (2, found.methods)
    assert set(more.failures.values()) == {"MemoryError: too much"}


def test_a_candidate_that_diverges_at_once_loses(tmp_path):
    design = Design(2, 3, {"l2": [{"l2": 1e38}, {"l2": 1e-4}], "hopeless": [{"l1": 1e38}]})
    found = retrieval.study(TABLE, TARGETS, design=design, out=tmp_path)
    assert [found.trials["l2", run].strengths for run in range(2)] == [{"l2": 1e-4}] * 2
    assert found.methods == ["none", "l2", "pls"]
    assert list(found.failures) == ["hopeless, run 1", "hopeless, run 2"]


def test_a_renamed_target_is_fitted_again(found, folder):
    """An oxide is never predicted below zero, so the name can change the result."""
    table = replace(TABLE, columns=TABLE.columns.rename(columns={"CaO": "lime"}))
    kept = set(folder.glob("cells/*_pls_*"))
    retrieval.study(table, ["SiO2", "lime"], design=Design(2, 3, {}), out=folder)
    assert len(set(folder.glob("cells/*_pls_*")) - kept) == 2


def test_the_command_says_how_long_first_and_writes_its_files(tmp_path, capsys):
    names = TABLE.columns.rename(columns={"CaO": "<b>$x^$"})
    retrieval.write_table(replace(TABLE, columns=names), table := tmp_path / "t.csv")
    options = ["--targets", "SiO2,<b>$x^$", "--quick", "--runs", "2", "--epochs", "2"]
    with pytest.raises(SystemExit, match="0"):
        main(["study", str(table), *options, "--out", str(tmp_path)])
    assert capsys.readouterr().out.startswith("Expected duration: about")
    scores, page = pd.read_csv(tmp_path / "scores.csv"), (tmp_path / "report.html").read_text()
    assert " ".join(scores) == "model scheme target mae rmse r2 train_seconds"
    assert scores["model"].nunique() == 9
    assert len(pd.read_csv(tmp_path / "tests.csv")) == 18 * 4
    assert "Which wavelengths matter" in page
    assert "<b>" not in page
    assert outputs.check_folder(tmp_path, outputs.STUDY)
    with pytest.raises(InputError, match=r"scores\.csv exists"):
        retrieval.compare(TABLE, TARGETS, models="pls", out=tmp_path)


def test_the_plain_test_is_scipys_and_the_corrected_one_keeps_its_level():
    random = np.random.default_rng(0)
    first, second = random.normal(size=(2, 15))
    plain, oracle = paired_test(first - second, 0), stats.ttest_rel(first, second)
    assert plain.p_plain == plain.p_corrected == pytest.approx(oracle.pvalue)
    assert (plain.low, plain.high) == pytest.approx(oracle.confidence_interval())
    # No method is better, but each run averages a tenth of the same rows' luck.
    tests = [
        paired_test(random.choice(random.normal(size=200), (30, 20)).mean(1), 1 / 8)
        for _ in range(300)
    ]
    wrong = (pd.DataFrame(tests)[["p_plain", "p_corrected"]] < 0.05).mean()
    assert wrong["p_corrected"] < 0.08 < 0.2 < wrong["p_plain"]


def test_networks_vmapped_over_several_devices_agree_with_those_trained_alone():
    script = """
import jax, numpy as np, retrieval
from retrieval.libs.synthetic import synthetic_rocks
from retrieval.studies import Design

assert jax.device_count() == 3
candidates = {"a": [{"dropout": 0.1, "l1": 1e-3}], "b": [{"weight": 2.0}], "c": [{"l2": 0.01}]}
table, design = synthetic_rocks(45, channels=12), Design(2, 2, candidates)
alone, together = (retrieval.study(table, "SiO2,CaO", design=design, at_once=n) for n in (1, 8))
assert not together.failures and len(together.trials) == 10
for key, trial in alone.trials.items():
    np.testing.assert_allclose(together.trials[key].predictions, trial.predictions, rtol=1e-3)
"""
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | settings, check=True)


def test_an_interruption_stops_the_threads():
    def endless(_, numbers):
        while numbers != [0]:
            stop_if_cancelled()
        return [{}]

    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt), running(None, None, threads=2) as runner:  # noqa: PT012
        for _ in runner.run(endless, {n: Task(None, n) for n in range(5)}):
            raise KeyboardInterrupt
    assert threading.active_count() == threads


def test_a_cluster_gives_the_local_scores_even_if_a_worker_is_killed(found, tmp_path):
    from distributed import Client, LocalCluster

    grid = {"models": "pls,knn,dt,rf", "schemes": "S,N", "settings": {"rf": {"n_estimators": 5}}}
    local = retrieval.compare(TABLE, TARGETS, **grid)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        pids, address = client.run(os.getpid), cluster.scheduler_address

        def kill_a_busy_worker():
            while not (list(tmp_path.glob("cells/*.zip")) and any(client.processing().values())):
                time.sleep(0.005)
            holders = {worker for workers in client.who_has().values() for worker in workers}
            os.kill(pids[min(holders or pids)], 9)

        (killer := threading.Thread(target=kill_a_busy_worker, daemon=True)).start()
        remote = retrieval.compare(TABLE, TARGETS, **grid, out=tmp_path, scheduler=address)
        assert not killer.is_alive()
        studied = study(scheduler=address)
        assert set(client.run(os.getpid).values()) != set(pids.values())
    for ours, theirs in ((local, remote), (found, studied)):
        assert not theirs.failures
        pd.testing.assert_frame_equal(ours.scores.iloc[:, :-1], theirs.scores.iloc[:, :-1])
