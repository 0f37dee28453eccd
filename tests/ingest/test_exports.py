"""One invented class, written as each kind of export. What is read must be the marks that were written."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import answers_of, counts_of, uats
from uats_pipeline import UatsError, read_responses

RIGHT = np.random.default_rng(3).random((14, 5)) < 0.6
WORTH = np.array([1, 0.5, 2, 1, 0.25])
MARKS = RIGHT * WORTH
NUMBERS, ITEMS = [str(701 + place) for place in range(14)], range(1, 6)
ADDRESSES = [f"pupil{number}@example.invalid" for number in NUMBERS]
NAMES = {"Last name": ["Berg"] * 2 + list("CDEFGHIJKLMN"), "First name": ["Al"] * 2 + list("cdefghijklmn")}
CHOSEN = np.where(RIGHT, "A", "C")


def sheet(front, columns_of, back=()):
    """Each item's columns stand together, and a header may repeat."""
    pairs = [*front.items(), *(pair for item in ITEMS for pair in columns_of(item, item - 1)), *dict(back).items()]
    return pd.DataFrame({place: cells for place, (_, cells) in enumerate(pairs)}).set_axis(
        [name for name, _ in pairs], axis=1
    )


def fixed(numbers, digits=2):
    return [f"{number:.{digits}f}" for number in numbers]


def moodle(marks=MARKS):
    front = NAMES | {
        "Email address": ADDRESSES,
        "State": "Finished",
        "Grade/10.00": fixed(MARKS.sum(1) * 10 / WORTH.sum()),
    }
    return sheet(front, lambda n, k: [(f"Q. {n} /{WORTH[k]:.2f}", fixed(marks[:, k]))])


def german_moodle():
    table = moodle().rename(columns={"Last name": "Nachname", "First name": "Vorname", "Email address": "E-Mail"})
    table.loc[14] = ["Gesamtdurchschnitt", "", "", "", *fixed(table.iloc[:, 4:].astype(float).mean())]
    table.iloc[:, 4:] = table.iloc[:, 4:].map(lambda cell: cell.replace(".", ","))
    return table.rename(columns=lambda name: name.replace("Grade", "Ergebnis").replace("Q. ", "F ").replace(".", ","))


WEIGHTED = {
    "Moodle's grades": (moodle(), ADDRESSES),
    "Moodle's grades in German, with their average": (german_moodle(), ADDRESSES),
    "Canvas": (
        sheet(
            {"name": NAMES["Last name"], "id": NUMBERS, "section_id": 7, "attempt": 1},
            lambda n, k: [(f"9{n}: Which is it?", CHOSEN[:, k]), (str(WORTH[k]), MARKS[:, k])],
            {"n correct": RIGHT.sum(1), "n incorrect": (~RIGHT).sum(1), "score": MARKS.sum(1)},
        ),
        NUMBERS,
    ),
    "ZipGrade": (
        sheet(
            NAMES
            | {"StudentID": NUMBERS, "Key Version": 1, "PercentCorrect": fixed(100 * MARKS.sum(1) / WORTH.sum(), 0)},
            lambda n, k: [
                (f"Stu{n}", CHOSEN[:, k]),
                (f"PriKey{n}", "A"),
                (f"Points{n}", MARKS[:, k]),
                (f"Mark{n}", np.where(RIGHT[:, k], "C", "X")),
            ],
        ),
        NUMBERS,
    ),
    "Google Forms": (
        sheet(
            {"Username": ADDRESSES, "Total score": [f"{total:.2f} / 4.75" for total in MARKS.sum(1)]}
            | {"Your room": "B2", "Your room [Score]": "-- / 0", "Your room [Feedback]": ""},
            lambda n, k: [
                ("Choose one", CHOSEN[:, k]),
                ("Choose one [Score]", [f"{mark:.2f} / {WORTH[k]:g}" for mark in MARKS[:, k]]),
                ("Choose one [Feedback]", ""),
            ],
        ),
        ADDRESSES,
    ),
    "Gradescope": (
        sheet(
            {"Name": "Pupil", "SID": NUMBERS, "Total Score": MARKS.sum(1), "View Count": [0, 1] * 7},
            lambda n, k: [(f"{n}: Part ({WORTH[k]} pts)", MARKS[:, k])],
        ),
        NUMBERS,
    ),
    "Blackboard": (
        sheet(
            {"Username": NUMBERS} | NAMES,
            lambda n, k: [
                (f"Question ID {n}", f"Question ID {n}"),
                (f"Question {n}", "Which is it?"),
                (f"Answer {n}", CHOSEN[:, k]),
                (f"Possible Points {n}", WORTH[k]),
                (f"Auto Score {n}", MARKS[:, k] * (n != 3)),
                (f"Manual Score {n}", MARKS[:, k] if n == 3 else ""),
            ],
        ),
        NUMBERS,
    ),
    "a row of maxima": (
        pd.DataFrame([["Points possible", *WORTH], *zip(NUMBERS, *MARKS.T, strict=True)], columns=["id", *"vwxyz"]),
        NUMBERS,
    ),
}
SECONDS = 10.5 + np.arange(70).reshape(14, 5)
PLAIN = {
    "Moodle's responses": sheet(
        {"ID number": NUMBERS, "Grade/10.00": fixed(2 * RIGHT.sum(1))},
        lambda n, k: [
            (f"Question {n}", "Why?"),
            (f"Response {n}", np.where(RIGHT[:, k], ["the sun", "1/2"] * 7, "a moon")),
            (f"Right answer {n}", ["The sun", "1/2"] * 7),
        ],
    ),
    "Microsoft Forms": sheet(
        {"ID": range(14), "Start time": "", "Completion time": "", "Email": NUMBERS, "Total points": RIGHT.sum(1)},
        lambda n, k: [(f"Why {'ABCDE'[k]}?", CHOSEN[:, k]), (f"Points - Why {'ABCDE'[k]}?", RIGHT[:, k] * 1)],
    ),
    "times by number": sheet({"ID": NUMBERS}, lambda n, k: [(f"y_{n}", RIGHT[:, k] * 1), (f"RT_{n}", SECONDS[:, k])]),
    "times by name": sheet(
        {"ID": NUMBERS}, lambda n, k: [(f"Q{n}", RIGHT[:, k] * 1), (f"Q{n}_rt_ms", 1000 * SECONDS[:, k])]
    ),
    "times by place": sheet({"ID": NUMBERS}, lambda n, k: [(f"Q{n}", RIGHT[:, k] * 1), ("Time", SECONDS[:, k])]),
}


def matrix(log, column):
    """Students by id, and items in the order of their ids."""
    return log.responses.pivot(index="student_id", columns="item_id", values=column)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("kind", WEIGHTED)
def test_marks_and_maxima_are_those_of_the_export(tmp_path, kind, suffix):
    (table, ids), path = WEIGHTED[kind], tmp_path / f"export{suffix}"
    table.to_csv(path, index=False) if suffix == ".csv" else table.to_excel(path, index=False)
    log = read_responses(path)
    assert matrix(log, "score").index.tolist() == ids
    np.testing.assert_array_equal(matrix(log, "score"), MARKS)
    np.testing.assert_array_equal(matrix(log, "correct"), RIGHT)
    np.testing.assert_array_equal(matrix(log, "max_score"), np.tile(WORTH, (14, 1)))
    assert log.items["max_score"].tolist() == WORTH.tolist()
    if kind in ("Canvas", "ZipGrade", "Google Forms", "Blackboard"):
        np.testing.assert_array_equal(matrix(log, "option"), CHOSEN)


@pytest.mark.parametrize("kind", PLAIN)
def test_an_items_other_columns_are_not_items(write, kind):
    log = read_responses(write("export.csv", PLAIN[kind].to_csv(index=False)))
    assert matrix(log, "correct").index.tolist() == NUMBERS
    np.testing.assert_array_equal(matrix(log, "correct"), RIGHT)
    if kind.startswith("times"):
        np.testing.assert_allclose(matrix(log, "response_time_s"), SECONDS)


VERSIONS = np.array(["A", "B"] * 7)
KEYS = np.array(list("ABCDA"))
MOVED = [2, 0, 1, 3, 4]


def versioned(order=MOVED, keys=None, drop=()):
    """Version B asks the questions in `order`. Its last two keep their places and their keys."""
    is_b = (VERSIONS == "B")[:, None]
    right, marks = (np.where(is_b, cells[:, order], cells) for cells in (RIGHT, MARKS))
    key = np.where(is_b, KEYS[order] if keys is None else list(keys), KEYS)
    chosen = np.where(right, key, "E")
    table = sheet(
        {"StudentID": NUMBERS, "Earned Points": MARKS.sum(1), "Key Version": VERSIONS},
        lambda n, k: [(f"Stu{n}", chosen[:, k]), (f"PriKey{n}", key[:, k]), (f"Points{n}", marks[:, k])],
    )
    return table.drop(columns=[name for name in table if name.startswith(drop)])


def assert_versions_are_apart(log):
    assert len(log.items) == 10
    for version, order in (("A", range(5)), ("B", MOVED)):
        own = np.ix_(version == VERSIONS, order)
        for column, cells in (("correct", RIGHT), ("max_score", np.tile(WORTH, (14, 1)))):
            found = matrix(log, column)[[f"Q{n} (version {version})" for n in ITEMS]].dropna()
            np.testing.assert_array_equal(found, cells[own])


def test_versions_with_different_keys_have_their_own_items_options_and_maxima():
    log = read_responses(versioned())
    assert_versions_are_apart(log)
    right = log.responses[log.responses["correct"] == 1]
    assert (right.groupby("item_id")["option"].nunique() == 1).all()
    assert_versions_are_apart(read_responses(versioned(), columns={"group": "Key Version"}))
    assert_versions_are_apart(read_responses(versioned().rename(columns={"Key Version": "Form"})))


def test_versions_in_files_of_their_own_are_kept_apart_too(write, tmp_path):
    for version, rows in versioned().groupby("Key Version"):
        write(f"classes/{version}.csv", rows.to_csv(index=False))
    assert_versions_are_apart(read_responses(tmp_path / "classes"))
    assert read_responses(tmp_path / "classes", ignore_columns="Key Version").responses["option"].isna().all()


def test_a_blank_or_respelled_version_and_an_absent_student_make_no_further_version():
    table = versioned().astype(str)
    table.loc[:2, "Key Version"] = ["", "", "a"]
    table.loc[14] = ["799", *[""] * (table.shape[1] - 1)]
    assert_versions_are_apart(read_responses(table))


def test_versions_with_the_same_keys_are_one_set_of_items():
    log = read_responses(versioned(order=range(5)))
    np.testing.assert_array_equal(matrix(log, "score"), MARKS)
    assert log.responses["option"].notna().all()


@pytest.mark.parametrize(
    ("column", "names", "items"),
    [("Key Version", "Q{}", 10), ("App version", "Q{}", 5), ("Form", "Q{}", 5), ("Version", "What is 7 + {}?", 5)],
)
def test_marks_with_no_keys_are_split_if_their_headers_are_only_places_in_a_version(column, names, items):
    table = sheet({"id": NUMBERS, column: VERSIONS}, lambda n, k: [(names.format(n), RIGHT[:, k] * 1)])
    assert len(read_responses(table).items) == items


@pytest.mark.parametrize("drop", [(), ("Points", "Earned")])
def test_shuffled_options_may_be_pooled_and_their_letters_are_then_not_kept(drop):
    table = versioned(order=range(5), keys="BCADA", drop=drop)
    assert len(read_responses(table).items) == 10
    log = read_responses(table, ignore_columns="Key Version")
    np.testing.assert_array_equal(matrix(log, "correct"), RIGHT)
    assert log.responses["option"].isna().all()


def test_one_key_for_several_versions_is_refused_and_the_advice_works():
    table = versioned(drop=("PriKey", "Points", "Earned")).rename(columns={f"Stu{n}": f"Q{n}" for n in ITEMS})
    one_key = pd.DataFrame({"item_id": [f"Q{n}" for n in ITEMS], "key": KEYS})
    with pytest.raises(UatsError, match=r"several versions.*'Q1 \(version B\)'.*ignore_columns"):
        read_responses(table, one_key)
    ids = [f"Q{n} (version {version})" for version in "AB" for n in ITEMS]
    keys = pd.DataFrame({"item_id": ids, "key": [*KEYS, *KEYS[MOVED]], "max_score": [*WORTH, *WORTH[MOVED]]})
    assert_versions_are_apart(read_responses(table, keys))
    assert read_responses(table[VERSIONS == "B"], keys).responses["correct"].sum() == RIGHT[1::2].sum()
    assert len(read_responses(table, one_key, ignore_columns="Key Version").items) == 5


def test_versions_that_no_column_names_are_refused():
    with pytest.raises(UatsError, match=r"rows 1 and 2 have different keys.*Add a column called Version"):
        read_responses(versioned(drop="Key Version"))


def test_a_logs_own_table_is_read_back_as_the_same_log(write):
    log = read_responses(write("export.csv", WEIGHTED["Canvas"][0].to_csv(index=False)))
    pd.testing.assert_frame_equal(read_responses(log.responses).responses, log.responses)
    edited = log.responses.assign(correct=1 - log.responses["correct"])
    assert read_responses(edited).responses["correct"].tolist() == edited["correct"].tolist()


@pytest.mark.parametrize(
    "names",
    [
        ["M1", "M2", "T1", "T2", "What is 6 / 2"],
        ["1(a)", "1(b)", "2", "3(a)", "4"],
        ["choice1", "choice2", "choice3", "open1", "open2"],
        ["1/2.5", "6/1.5", "Q1.1.10", "Q1.1.11", "Q1.1.9"],
        ["Quiz (4501)", "Quiz (4502)", "Quiz (4503)", "Quiz (4504)", "Quiz (4505)"],
    ],
)
def test_names_that_only_resemble_roles_or_maxima_stay_as_they_are(names):
    log = read_responses(pd.DataFrame(RIGHT * 1, columns=names))
    assert (log.items["item_id"].tolist(), log.responses["correct"].sum()) == (names, RIGHT.sum())


@pytest.mark.parametrize(
    ("text", "scores"),
    [
        ("id,Q1 (4 pts),Q2 (4 pts)\nKEY,1,2\na,1,4\nb,4,2", [4, 0, 0, 4]),
        ("id,Q1,Q2\nKEY,3/8,A\na,3/8,B\nb,5/8,A", [1, 0, 0, 1]),
        ("id,Score,Which class is it in?,Which is odd?\nKEY,,B,None\na,2,B,None\nb,0,A,Two", [1, 1, 0, 0]),
    ],
)
def test_a_cell_under_a_key_is_an_answer_whatever_it_looks_like(write, text, scores):
    assert read_responses(write("a.csv", text)).responses["score"].tolist() == scores


def test_a_wrong_key_is_caught_with_more_items_than_students():
    right = np.random.default_rng(0).random((10, 40)) < 0.6
    table = pd.DataFrame(np.where(right, "A", "B")).add_prefix("Q").assign(Total=right.sum(1))
    key = pd.DataFrame({"item_id": table.columns[:-1], "key": ["B"] * 10 + ["A"] * 30})
    with pytest.raises(UatsError, match="do not add up"):
        read_responses(table, key)
    assert read_responses(table, key.assign(key="A")).responses["correct"].sum() == right.sum()


SCORES = pd.DataFrame(RIGHT * 1, pd.Index(NUMBERS, name="id"), ["add", "carry", "borrow", "halve", "double"])


@given(
    seed=st.integers(0, 1000),
    weights=st.sampled_from([[1] * 5, [1, 1, 2, 1, 1], [1, 2, 3, 0.5, 1]]),
    form=st.sampled_from(["sum", "percent", "mean"]),
)
def test_a_total_is_met_in_any_usual_form(seed, weights, form):
    scores = SCORES.sample(60, replace=True, random_state=seed).set_axis(pd.RangeIndex(60, name="id"))
    sums = scores @ np.array(weights)
    totals = {"sum": sums, "percent": (100 * sums / sum(weights)).round(), "mean": (sums / sum(weights)).round(2)}
    log = read_responses(scores.assign(Total=totals[form]))
    assert (len(log.items), "add up to 'Total'" in log.sources["remarks"][0]) == (5, True)


@given(row=st.integers(0, 13), item=st.integers(0, 4))
def test_one_changed_mark_stops_the_read_and_names_its_row(tmp_path, row, item):
    marks = MARKS.copy()
    marks[row, item] = WORTH[item] - marks[row, item]
    moodle(marks).to_csv(tmp_path / "grades.csv", index=False)
    with pytest.raises(UatsError, match=rf"add up to 'Grade/10.00' in row {row + 2} \([^)]*\)\. .*ignore_columns"):
        read_responses(tmp_path / "grades.csv")
    log = read_responses(tmp_path / "grades.csv", ignore_columns="Grade/10.00")
    np.testing.assert_array_equal(matrix(log, "score"), marks)


def test_the_total_settles_which_columns_are_items_and_a_scaled_score_is_no_checksum():
    totals = SCORES.sum(axis=1)
    assert len(read_responses(SCORES.assign(retake=[0, 1] * 7, Total=totals)).items) == 5
    numbered = SCORES.set_axis(["Q1", "Q2", "Q3", "Q4", "Bonus"], axis=1)
    assert (len(read_responses(numbered).items), len(read_responses(numbered.assign(Total=totals)).items)) == (4, 5)
    for total in (totals + 2, totals - (5 - totals) / 4):
        assert len(read_responses(SCORES.assign(Total=total)).items) == 5
    essay = np.arange(14) % 6
    assert read_responses(SCORES.assign(essay=essay, Total=totals + essay)).responses["score"].sum() == sum(
        totals + essay
    )
    assert len(read_responses(SCORES.assign(Score=400 + totals**2, Grade=[1, 2] * 7)).items) == 5


def test_true_and_false_that_miss_the_totals_need_a_key_and_the_advice_works(write):
    key = np.array([True, False, False, True, False])
    table = pd.DataFrame(key == RIGHT, SCORES.index, SCORES.columns).assign(Score=[f"{n} / 5" for n in RIGHT.sum(1)])
    with pytest.raises(UatsError, match="there is no key"):
        read_responses(write("forms.csv", table.to_csv()))
    keyed = write("keyed.csv", table.to_csv() + f"KEY,{','.join(map(str, key))},\n")
    assert answers_of(read_responses(keyed)) == SCORES.stack().to_dict()


def test_unequal_items_with_no_maxima_are_not_advised_to_share_one():
    with pytest.raises(UatsError, match="each one's max_score in an item table") as error:
        read_responses(SCORES * [1, 1, 2, 1, 1])
    assert "set max_score" not in str(error.value)


def test_a_penalty_that_the_totals_vouch_for_is_a_wrong_answer_and_an_unmarked_essay_is_no_answer(write):
    text = "id,Grade/2.00,Q. 1 /1.00,Q. 2 /1.00\na,0.75,-0.25,1.00\nb,2.00,1.00,1.00\n"
    text += "c,Not yet graded,1.00,Requires grading\n"
    log = read_responses(write("grades.csv", text))
    assert log.responses["score"].tolist() == [0, 1, 1, 1, 1]
    assert counts_of(log)["an answer that was never marked"] == 1


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("Name,Q1,Q2\nAnn Lee,1,0\nBo Li,0,0\nAnn Lee,1,1", {"Ann Lee": 1, "Bo Li": 0, "Ann Lee (2)": 2}),
        ("Student,Q1,Q2\nAnn Lee,1,0\nAnn Lee,1,1", {"Ann Lee": 1, "Ann Lee (2)": 2}),
        ("Surname,First name,Q1,Q2\nLee,Ann,1,0\nLee,Bo,1,1", {"Ann Lee": 1, "Bo Lee": 2}),
        ("Name,Attempt,Q1,Q2\nAnn Lee,2,1,1\nBo Li,1,0,0\nAnn Lee,1,1,", {"Ann Lee": 1, "Bo Li": 0}),
        ("Name,Contact,Q1,Q2\nAnn,a@b.test,1,0\nAnn,c@b.test,1,1", {"a@b.test": 1, "c@b.test": 2}),
        ("Name,StudentID,Q1,Q2\nAnn,5,1,0\nBo,5,1,1\nCy,7,0,0\nDi,,0,1", {"5 (Ann)": 1, "5 (Bo)": 2, "7": 0, "Di": 1}),
        ("id,Started on,Q1,Q2\na,10 March 2026  9:00 AM,1,1\na,9 March 2026  1:00 PM,0,1\nb,,0,0", {"a": 1, "b": 0}),
        ("id,Timestamp,Q1,Q2\na,2026/03/02 1:00:00 PM GMT,1,1\na,2026/03/02 9:00:00 AM GMT,0,1", {"a": 1}),
        ("Surname,First name,Q1,Q2\nKey,Al,1,0\nMean,Bo,0.5,1", {"Al Key": 1, "Bo Mean": 1}),
        ("Name,Date,Q1,Q2\nAnn,2026-03-09,1,1\nAnn,2026-03-02,0,1\nAnn,2026-03-02,0,0", {"Ann": 1, "Ann (2)": 0}),
        ("id,name,Q1,Q2\n1,Ann Lee,1,0\n1,Annie Lee,1,1\n2,Max,1,1\n3,Key,0,0", {"1": 1, "2": 2, "3": 0}),
        ("Name,Teacher email,Q1,Q2\nAnn,t@b.test,1,0\nBo,t@b.test,1,1", {"Ann": 1, "Bo": 2}),
        ("Email,Name,Q1,Q2\nanonymous,,1,0\nanonymous,,1,1", {"1": 1, "2": 2}),
        ("StudentID,Q1,Q2\n0,1,0\n0,1,1\n7,0,0", {"row 2": 1, "row 3": 2, "7": 0}),
        ("Name,Q1,Q2,Q3\nAnn,1,0,1\nBo,1,1,0\nCy,0,0,1\nEase,0.67,0.33,0.67", {"Ann": 2, "Bo": 2, "Cy": 1}),
        ("id,Q1,Q2\na,1,-\na,-,1\nb,1,\nb,,1", {"a": 1, "b": 2}),
        ("Q1,Q2\n,\n1,1\n,\n0,1\n,", {"2": 2, "4": 1}),
    ],
)
def test_each_row_goes_to_its_own_student(write, text, right):
    assert read_responses(write("class.csv", text)).responses.groupby("student_id")["correct"].sum().to_dict() == right


def strings(cells):
    return [f"P{number} {''.join(row)}" for number, row in zip(NUMBERS, cells.astype(str), strict=True)]


@pytest.mark.parametrize(
    ("name", "text", "key"),
    [
        ("a.dat", "\n".join(strings(RIGHT * 1)), None),
        ("a.dat", "\n".join(line[5:] for line in strings(RIGHT * 1)), None),
        ("a.csv", "\n".join(["id,responses", *strings(RIGHT * 1)]).replace(" ", ","), None),
        ("a.dat", "\n".join(["KEY  AAAAA", *strings(CHOSEN)]), None),
        ("a.dat", "\n".join(["AAAAA", *strings(CHOSEN)]), None),
        ("a.dat", "\n".join(strings(CHOSEN)), "AAAAA"),
        ("a.csv", pd.DataFrame(CHOSEN, columns=list("vwxyz")).to_csv(index=False), "v,w,x,y,z\nA,A,A,A,A"),
        ("a.csv", pd.DataFrame(CHOSEN, columns=list("vwxyz")).to_csv(index=False), "A,A,A,A,A"),
        ("a.csv", pd.DataFrame(CHOSEN, columns=list("vwxyz")).to_csv(index=False), "key" + "\nA" * 5),
        ("a.csv", pd.DataFrame(CHOSEN, columns=list("vwxyz")).to_csv(index=False), "A\n" * 5),
        ("a.csv", SCORES.stack().rename_axis(["id", "item"]).rename("resp").to_csv(), None),
        (
            "a.jsonlines",
            "\n".join(json.dumps({"subject_id": k, "responses": v}) for k, v in SCORES.to_dict("index").items()),
            None,
        ),
        (
            "a.csv",
            "Answer Key,0,5,1,1,1,1,1\n"
            + pd.DataFrame(np.c_[NUMBERS, RIGHT.sum(1), np.where(RIGHT, 1, 3)], list("abcdefghijklmn")).to_csv(
                header=False
            ),
            None,
        ),
    ],
)
def test_other_layouts_give_each_students_number_right(write, name, text, key):
    responses = read_responses(write(name, text), key and write("k.txt", key)).responses
    by_student = responses.groupby("student_id")["correct"].agg(["sum", "size"])
    assert by_student.sort_index(key=lambda ids: ids.str.zfill(9)).to_numpy().tolist() == [[n, 5] for n in RIGHT.sum(1)]


def test_a_space_in_a_string_is_an_omission_and_keeps_the_later_answers_in_place(write):
    log = read_responses(write("a.dat", "ann 1 011\nbob  1101\ncy  1110\n"))
    assert matrix(log, "correct").fillna(9).to_numpy().tolist() == [[1, 9, 0, 1, 1], [9, 1, 1, 0, 1], [1, 1, 1, 0, 9]]


def test_a_table_of_patterns_gives_as_many_students_as_its_frequencies(write):
    log = read_responses(write("patterns.csv", "a,b,Freq\n0,0,3\n0,1,0\n1,0,20\n1,1,7\n"))
    assert matrix(log, "correct").value_counts().to_dict() == {(1, 0): 20, (1, 1): 7, (0, 0): 3}
    with pytest.raises(UatsError, match="past the limit"):
        read_responses(write("patterns.csv", "a,b,Freq\n0,0,3\n1,1,9000000000\n"))


@pytest.mark.parametrize(("name", "writer"), [("a.sav", pyreadstat.write_sav), ("a.dta", pyreadstat.write_dta)])
def test_spss_and_stata_files(tmp_path, name, writer):
    writer(SCORES.add_prefix("q_").reset_index(), tmp_path / name)
    assert answers_of(read_responses(tmp_path / name)) == SCORES.add_prefix("q_").stack().to_dict()


def test_a_listed_item_is_an_item_whatever_it_is_called(write):
    names = ["name", "task", "time", "group", "score"]
    items = write("list.csv", "item_id,skills\n" + "".join(f"{name},memory\n" for name in names))
    log = read_responses(write("a.csv", pd.DataFrame(RIGHT * 1, columns=names).to_csv(index=False)), items)
    assert log.responses.groupby("item_id")["correct"].sum().to_dict() == dict(zip(names, RIGHT.sum(0), strict=True))


@pytest.mark.parametrize("header", ["points,max points\n", "score\n"])
def test_a_long_log_states_maxima_in_a_column_or_in_its_cells(write, header):
    rows = "a,q,2,2\na,r,0.5,0.5\nb,q,1,2\n" if "max" in header else "a,q,2 / 2\na,r,0.5 / 0.5\nb,q,1 / 2\n"
    responses = read_responses(write("log.csv", f"student,question,{header}{rows}")).responses
    assert responses[["correct", "score", "max_score"]].to_numpy().tolist() == [[1, 2, 2], [1, 0.5, 0.5], [0, 1, 2]]


@pytest.mark.parametrize("answers", ["BC", "10"])
def test_a_long_logs_own_key_marks_its_options_and_not_its_scores(write, answers):
    log = read_responses(write("log.csv", "student,item,response,key\na,q,{},B\nb,q,{},B\n".format(*answers)))
    assert log.responses["correct"].tolist() == [1, 0]


def test_datashops_item_is_the_step_and_a_hint_first_is_wrong(write):
    rows = [
        "Anon Student Id|Time|Problem Name|Step Name|Outcome|Input|KC (Single-KC)|KC (Mine)|KC (Mine)",
        'a|2026-01-01 10:00:09|p|x|CORRECT|"4|all|add|carry, once',
        "a|2026-01-01 10:00:00|p|x|HINT||all|add|carry, once",
        "a|2026-01-01 10:01:00|p|y|CORRECT|5|all|add|",
        "a|2026-01-01 10:02:00|p|||done|all||",
    ]
    log = read_responses(write("tx.txt", "\n".join(rows).replace("|", "\t")))
    assert answers_of(log) == {("a", "p / x"): 0, ("a", "p / y"): 1}
    assert log.items["skills"].tolist() == [["add", "carry, once"], ["add"]]


def test_a_file_may_be_one_students_answers_unless_another_column_could_be_the_student(write, tmp_path):
    write("logs/ann.csv", "question,correct\nq,1\nr,0\n")
    write("logs/bo.csv", "question,correct\nq,0\n")
    assert answers_of(read_responses(tmp_path / "logs")) == {("ann", "q"): 1, ("ann", "r"): 0, ("bo", "q"): 0}
    for name in ("a/lee.ann.csv", "a/lee.bo.csv", "b/lee.bo.csv"):
        write(f"more/{name}", "question,correct\nq,1\n")
    assert read_responses(tmp_path / "more").responses["student_id"].tolist() == ["a/lee.ann", "a/lee.bo", "b/lee.bo"]
    with pytest.raises(UatsError, match=r"columns\.student"):
        read_responses([tmp_path / "logs", write("log.csv", "student,item,correct\ncy,q,1")])
    for text in ("who,item,correct\na,q,1\na,r,1\nb,s,0\nb,t,0", "id,item,correct\n1,q,1\n2,r,0\n3,q,1"):
        with pytest.raises(UatsError, match=r"columns\.student"):
            read_responses(write("log.csv", text))


def test_assistments_open_responses_are_set_aside(write):
    text = "order_id,user_id,problem_id,original,correct,answer_type\n1,a,q,1,0,algebra\n2,a,r,1,1,open_response\n"
    log = read_responses(write("log.csv", text))
    assert (answers_of(log), counts_of(log)["an answer that was never marked"]) == ({("a", "q"): 0}, 1)


def test_the_terminal_says_how_the_file_was_understood(write, tmp_path):
    write("grades.csv", moodle().assign(**{"Q. 6 /1.00": "-"}).drop(columns="Grade/10.00").to_csv(index=False))
    printed = uats("run", "grades.csv", "--until", "responses", cwd=tmp_path).stdout
    assert "students by Email address; 6 items, 'Q. 1' to 'Q. 6'; items out of 0.25 to 2\n" in printed
    assert "unanswered: Q. 6; not taken for items: Last name, First name, State\n" in printed
