import io

import numpy as np
import pandas as pd
import pytest
import torch
from python_calamine import CalamineWorkbook
from scipy.special import expit, softmax

from tests.helpers import log_of_matrix
from uats_pipeline import UatsError, calibrate, read_bank
from uats_pipeline.base.encoding import as_csv, as_workbook
from uats_pipeline.exchange.writing import parameter_sheet

ABILITIES = np.linspace(-2, 2, 5)
THREE_PL = 0.2 + 0.8 * expit(1.5 * (ABILITIES - 0.4))
GPCM = softmax(np.cumsum([0 * ABILITIES, 1.2 * (ABILITIES + 0.5), 1.2 * (ABILITIES - 1)], axis=0), axis=0)
GRM = -np.diff([1 + 0 * ABILITIES, expit(1.2 * (ABILITIES + 0.5)), expit(1.2 * (ABILITIES - 1)), 0 * ABILITIES], axis=0)


def chances(bank, abilities=None):
    """(categories, abilities, items)."""
    points = torch.tensor(ABILITIES[:, None] if abilities is None else abilities).float()
    return bank.response_model().mark_curves(points, torch.arange(len(bank))[None]).chances.numpy()


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a,b,c\n1.5,0.4,0.2\n", {}, THREE_PL),
        ("a;b;c\n1,5;0,4;0,2\n", {}, THREE_PL),
        ("a,b,c\n0.881316,0.4,0.2\n", {"scaling": 1.702}, THREE_PL),
        ("item,slope,intercept,guessing\nx,1.5,-0.6,0.2\n", {}, THREE_PL),
        ('"","a1","d","g","u"\n"x",1.5,-0.6,0.2,1\n', {}, THREE_PL),
        ("a,b,c,d\n1.5,0.4,0.2,1\n", {}, THREE_PL),
        ("ID,MODEL,PAR1,PAR2,PAR3\nx,3PL,1.5,0.4,0.2\n", {}, THREE_PL),
        ("ID,MODEL,PAR1,PAR2,PAR3\nx,GPC,1.2,-0.5,1\n", {}, GPCM),
        ("ID,MODEL,PAR1,PAR2,PAR3\nx,GR,1.2,-0.5,1\n", {}, GRM),
        ("a1,ak0,ak1,ak2,d0,d1,d2\n1.2,0,1,2,0,0.6,-0.6\n", {}, GPCM),
        ("a1,d1,d2\n1.2,0.6,-1.2\n", {}, GRM),
        ("alphaj,deltaj1,deltaj2\n1.2,-0.5,1\n", {}, GPCM),
        ("alphaj,betaj1,betaj2\n1.2,-0.5,1\n", {}, GRM),
        ("a,b1,b2\n1.2,-0.5,1\n", {"partial_credit": "grm"}, GRM),
    ],
)
def test_each_layout_gives_the_curve_of_its_formula(write, text, options, expected):
    found = chances(read_bank(write("bank.csv", text), **options))[..., 0]
    np.testing.assert_allclose(found[1] if expected.ndim == 1 else found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,d\n1.5,0.4\n", "'d' could be an intercept"),
        ("a,b1,b2\n1.2,-0.5,1\n", "Say which"),
        ("a,b,c,d\n1.5,0.4,0.2,0.9\n", "upper asymptote"),
        ("id,a,b\nx,1,0\nx,1,1\n", "row 3: the item 'x' is listed twice"),
        ("a,b\n1,hard\n", "not a number"),
        ("a,b,c\n1,0,-1.4\n", "guessing must be a chance"),
        ("slope_1,discrimination,intercept\n1,2,0\n", "differ"),
    ],
)
def test_what_could_mean_two_things_or_nothing_is_refused(write, text, words):
    with pytest.raises(UatsError, match=words):
        read_bank(write("bank.csv", text))


@pytest.mark.parametrize("name", ["2pl", "3pl", "mirt", "mixed 3pl", "mixed grm", "mixed mirt"])
def test_an_exported_bank_survives_a_round_trip(bank_of, tmp_path, name):
    bank, sheet = bank_of(name), parameter_sheet(bank_of(name))
    points = np.random.default_rng(0).normal(size=(7, bank.weights["loadings"].shape[1]))
    for file, content in (("bank.csv", as_csv(sheet, "%.9g")), ("bank.xlsx", as_workbook({"parameters": sheet}))):
        (tmp_path / file).write_bytes(content)
        again = read_bank(tmp_path / file)
        assert (again.model, again.items["skills"].map(list).tolist()) == (
            bank.model,
            bank.items["skills"].map(list).tolist(),
        )
        np.testing.assert_allclose(chances(again, points), chances(bank, points), atol=1e-5)


def test_the_exported_columns_follow_the_stated_formula(bank_of):
    sheet = parameter_sheet(bank_of("mirt"))
    slopes = sheet.filter(regex=r"^slope_\d").to_numpy()
    points = np.random.default_rng(0).normal(size=(7, slopes.shape[1]))
    assert slopes.shape[1] > 1 and "discrimination" not in sheet
    expected = expit(points @ slopes.T + sheet["intercept"].to_numpy())
    np.testing.assert_allclose(chances(bank_of("mirt"), points)[1], expected, atol=1e-5)


def test_text_in_a_workbook_is_never_a_formula():
    book = CalamineWorkbook.from_filelike(
        io.BytesIO(as_workbook({"a": pd.DataFrame({"=id": ["=1+1"], "b": [np.nan]})}))
    )
    assert book.get_sheet_by_name("a").to_python() == [["=id", "b"], ["=1+1", ""]]


def test_a_given_bank_holds_the_scale_for_an_abler_cohort():
    rng = np.random.default_rng(0)
    difficulty, ability = np.linspace(-1.5, 2, 25), rng.normal(0.6, 1, 1500)
    bank = read_bank(
        pd.DataFrame({"id": [f"q{n:04}" for n in range(24)], "a": 1.3 + np.arange(24) / 1e3, "b": difficulty[:-1]})
    )
    fitted = calibrate(
        log_of_matrix(rng.random((1500, 25)) < expit(1.3 * (ability[:, None] - difficulty))), anchor=bank
    )
    assert fitted.cohort.mean == pytest.approx(0.6, abs=0.08)
    assert fitted.parameters["difficulty"].iloc[-1] == pytest.approx(2, abs=0.25)


def test_a_row_of_means_under_the_items_is_not_an_item(tmp_path):
    (path := tmp_path / "bank.csv").write_text("item,a,b\nmean,1,0\nq2,1.4,1\n")
    assert read_bank(path).items["item_id"].tolist() == ["mean", "q2"]
    path.write_text("item,a,b\nq1,1,0\nq2,1.4,1\nMean,1.2,0.5\nSD,0.3,0.7\n")
    with pytest.raises(UatsError, match="row 4: this looks like a summary"):
        read_bank(path)
