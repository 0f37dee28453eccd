import html
import json
import re

import numpy as np
import pandas as pd
import pytest

from tests.helpers import CHECKOUT, ONE_DIMENSION, declare, run_steps, sit
from uats_pipeline import load_release, read_bank, simulate_log
from uats_pipeline.commands.export import export
from uats_pipeline.commands.releases import make_current
from uats_pipeline.commands.terminal import show_summary
from uats_pipeline.project.dossiers import stored_dossier
from uats_pipeline.project.folder import Project
from uats_pipeline.project.store.stamps import Store
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.reports.bank.page import BankTables, render_bank
from uats_pipeline.reports.release.page import render_index
from uats_pipeline.simulation.virtual_students import population


def text_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def rows_of(page, kind):
    table = re.search(rf'class="dense {kind}">.*?</thead>(.*?)</table>', page, re.DOTALL)[1]
    return [[text_of(cell) for cell in row.split("</td>")[:-1]] for row in table.split("</tr>")[:-1]]


def assert_pages_describe_the_current_release(output):
    name = json.loads((output / "releases/current.json").read_text())["current"]
    files, page = output / "releases" / name, (output / "index.html").read_text()
    plan, statuses = json.loads((files / "tests.json").read_text()), pd.read_parquet(files / "statuses.parquet")
    cat, opening = plan["adaptive"]["cat"], text_of(page[page.index("<h1>") : page.index('id="length"')])
    rule = f"a pass or a fail is {100 * cat['stopping']['confidence']:g}% probable, or after {cat['length']} questions"
    mark = f"The pass mark is {cat['passing']['marks']:g} of the full form's {cat['passing']['max_marks']:g} marks"
    stopping = text_of((output / "stopping.html").read_text().split("<h1>")[1].split("<h3>")[0])
    assert all(each in text for each in (name, rule, mark) for text in (opening, stopping))
    assert f"{100 * plan['mastery']['confidence']:g}% probable" in (output / "stopping.html").read_text()
    assert f"of {(statuses['status'] == 'live').sum()} live items" in opening
    assert {"fisher": "(Fisher information)", "uats": "(UATS)"}[cat["selector"]] in opening
    for reason, rows in statuses[statuses["status"] != "live"].groupby("reason"):
        assert f"({reason}): {', '.join(rows['item_id'])}." in opening
    shown = json.loads(re.search(r'type="application/json">(.*?)</script>', (output / "bank.html").read_text())[1])[
        "items"
    ]
    assert dict(zip(shown["item_id"], shown["status"], strict=True)) == dict(statuses[["item_id", "status"]].to_numpy())

    modules, cuts = (pd.read_parquet(files / f"1-2-2_{each}.parquet") for each in ("modules", "cuts"))
    listed = modules.groupby(["stage", "module"])["item_id"].agg(", ".join)
    assert rows_of(page, "modules") == [[str(stage), str(module), items] for (stage, module), items in listed.items()]
    harder = {route: words for route, words, module in rows_of(page, "cuts") if module == "2"}
    assert (
        harder
        and harder.items()
        <= {row.route: f"at least {row.score_from}" for row in cuts.query("module == 2").itertuples()}.items()
    )

    test = load_release(output).test()
    traces = [batch.take(test) for batch in population(test.model, len(statuses.query("status == 'live'")))(3000, 1)]
    asked = np.concatenate([trace.items[trace.was_asked] for trace in traces])
    assert float(re.search(r"asks ([\d.]+) on average", opening)[1]) == pytest.approx(len(asked) / 3000, abs=0.4)
    assert float(re.search(r"most used item reaches (\d+)% of\s+students, two", page)[1]) == pytest.approx(
        np.bincount(asked).max() / 30, abs=5
    )
    return opening


@pytest.mark.slow
def test_the_pages_follow_a_retrain_a_refusal_and_a_rollback(tmp_path, capsys):
    rows = simulate_log(students=500, items=24, responses_per_student=None, **ONE_DIMENSION).responses.drop(
        columns=["score", "max_score"]
    )
    rows.loc[rows["item_id"] == "q09", "correct"] ^= 1
    output, panel = tmp_path / "output/exam", {"designs": "1-2-2", "routing": "number_correct"}
    declare(tmp_path, rows, pass_mark="55%", test_length=9, mst=panel, constraints={"top_k": 2})
    run_steps(tmp_path)
    opening, first = assert_pages_describe_the_current_release(output), (output / "index.html").read_text()
    assert "(looks miskeyed): q09." in opening
    show_summary(Store(output))
    assert all(
        line.split(": ", 1)[-1].strip() in opening
        for line in capsys.readouterr().out.splitlines()
        if "Needs" not in line
    )

    second = {
        "pass_mark": 15,
        "test_length": 12,
        "mst": panel,
        "exclude_items": ["q01"],
        "stopping": {"confidence": 0.85},
    }
    declare(tmp_path, rows, **second)
    run_steps(tmp_path)
    assert "Release 0002" in assert_pages_describe_the_current_release(output)

    shuffled = dict(
        zip(rows["item_id"].unique(), np.random.default_rng(0).permutation(rows["item_id"].unique()), strict=True)
    )
    declare(
        tmp_path, rows.assign(student_id="new " + rows["student_id"], item_id=rows["item_id"].map(shuffled)), **second
    )
    run_steps(tmp_path)
    assert re.search("Release 0002.*0003-\\w+, was not promoted", assert_pages_describe_the_current_release(output))

    make_current(Project(tmp_path), "exam", None, "local")
    assert "by a rollback" in assert_pages_describe_the_current_release(output)
    assert (output / "index.html").read_text().split('id="length"')[1] == first.split('id="length"')[1]
    assert run_steps(tmp_path) == []


def test_no_page_holds_a_students_id_and_an_export_is_the_release(finished_project, tmp_path):
    folder, output = finished_project[0], finished_project[0] / "output/answers"
    students = pd.read_parquet(output / "responses.parquet")["student_id"].unique()
    for page in ("index", "bank", "evaluation", "stopping"):
        markup = (output / f"{page}.html").read_text()
        assert not re.search(rf"\b({'|'.join(students)})\b", markup)
        assert "<script>alert" not in markup
    export(Project(folder), "answers", None, tmp_path, "local")
    files, release = tmp_path / Shelf(output).current(), load_release(output)
    bank = read_bank(files / "release.xlsx")
    assert bank.parameters["item_id"].tolist() == release.item_ids
    np.testing.assert_allclose(bank.weights["loadings"], release.bank.weights["loadings"], atol=1e-6)
    assert "'=1+1" in pd.read_csv(files / "statistics.csv")["item_id"].tolist()
    assert len(pd.read_csv(files / "panels.csv")) == len(release.panels["1-3-3"].modules)


def test_what_was_not_measured_is_not_given_a_figure(finished_project):
    review = Store(finished_project[0] / "output/answers").open("bank_review").tables()
    items = review["bank_review"].assign(difficulty=304.57, difficulty_se=5813.84, dif=pd.array([None] * 40, "boolean"))
    tables = BankTables(review | {"bank_review": items, "dif": review["dif"][:0]}, items, pd.DataFrame(), "real")
    page = render_bank("exam", tables, None, has_neighbours=False)
    assert "304.57" not in page and "dif</td><td>not tested</td>" in page


def test_a_release_of_format_3_opens_with_its_dossier_and_asks_as_it_did():
    folder = CHECKOUT / "tests/fixtures/format_3"
    release, shelf = load_release(folder), Shelf(folder)
    assert "Its decision agrees with the full form's" in render_index(
        "exam", stored_dossier(shelf, shelf.current()), []
    ).replace("&#39;", "'")
    for test, expected in json.loads((folder / "expected.json").read_text()).items():
        for sitting in (sit(release.start(test=test, student="ann")), release.resume(expected["saved"])):
            assert (list(sitting.answers), sitting.ability) == (
                expected["items"],
                pytest.approx(expected["ability"], abs=1e-5),
            )
