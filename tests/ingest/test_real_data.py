"""Each real log against a plain pandas reading of it."""

import json

import pandas as pd
import pytest

from uats_pipeline import read_responses


def triples(frame, student, item, correct):
    table = pd.DataFrame({"s": frame[student].astype(str), "i": frame[item].astype(str), "c": frame[correct] == 1})
    return table.drop_duplicates(["s", "i"])


def joined(paths):
    return pd.concat(map(pd.read_csv, paths))


def assistments(path, student, item, order):
    frame = pd.read_csv(path).query("original == 1").sort_values(order, kind="stable")
    return triples(frame, student, item, "correct")


def score_matrix(folder):
    scores = pd.read_csv(folder / "data.txt", sep="\t", header=None)
    scores.index, scores.columns = scores.index + 1, scores.columns + 1
    return triples(scores.melt(ignore_index=False).reset_index(), "index", "variable", "value")


def swesat(folder):
    chosen = pd.read_csv(folder / "answers.csv").melt("Student").dropna()
    keys = pd.read_csv(folder / "items.csv", index_col="item")["key"]
    return triples(chosen.assign(right=chosen["value"] == chosen["variable"].map(keys)), "Student", "variable", "right")


BY_PANDAS = {
    "assistments_2009": lambda path: triples(joined(path.glob("[tv]*.csv")), "user_id", "item_id", "score"),
    "assistments_raw/2009_two_skills.csv": lambda path: assistments(path, "user_id", "problem_id", "order_id"),
    "assistments_raw/2009_fifteen_students.csv": lambda path: assistments(path, "user_id", "problem_id", "order_id"),
    "assistments_raw/2017_excerpt.csv": lambda path: assistments(path, "studentId", "problemId", "startTime"),
    "nips_edu": lambda path: triples(joined(path.glob("*.csv")), "student_id", "question_id", "correct"),
    "nips_edu_raw": lambda path: triples(joined(path.glob("*_task_4*.csv")), "UserId", "QuestionId", "IsCorrect"),
    "exam_credential": lambda path: triples(joined(path.glob("*.gz")), "examinee", "item", "correct"),
    "exam_math1": score_matrix,
    "exam_frcsub": score_matrix,
    "exam_swesat": swesat,
}


@pytest.mark.parametrize("name", BY_PANDAS)
def test_every_response_agrees_with_pandas(real_data, name):
    log = read_responses(real_data / name)
    expected = BY_PANDAS[name](real_data / name).sort_values(["s", "i"])
    assert log.responses[["student_id", "item_id", "correct"]].to_numpy().tolist() == expected.to_numpy().tolist()
    assert len(log.items) == expected["i"].nunique()
    assert log.items["skills"].map(len).any() == (name not in ("exam_swesat", "exam_credential"))


@pytest.mark.parametrize(
    ("name", "counts"),
    [("2009_two_skills", (10_702, 902, 678, 7_950)), ("2009_fifteen_students", (1_136, 15, 1_046, 774))],
)
def test_the_raw_assistments_counts(real_data, name, counts):
    responses = read_responses(real_data / "assistments_raw" / f"{name}.csv").responses
    assert (len(responses), *responses[["student_id", "item_id"]].nunique(), responses["correct"].sum()) == counts


def test_skills_agree_with_their_files(real_data):
    def skills_of(name):
        return read_responses(real_data / name).items.set_index("item_id")["skills"].map(set).to_dict()

    listed = pd.read_csv(real_data / "assistments_2009/item.csv", index_col=0)["knowledge_code"].map(json.loads)
    mapped = json.loads((real_data / "nips_edu/concept_map.json").read_text())
    for name, expected in (("assistments_2009", listed), ("nips_edu", mapped)):
        assert skills_of(name) == {str(item): set(map(str, skills)) for item, skills in expected.items()}
    for name in ("exam_math1", "exam_frcsub"):
        per_item = pd.read_csv(real_data / name / "q.txt", sep="\t", header=None).sum(axis=1)
        assert {item: len(skills) for item, skills in skills_of(name).items()} == {
            str(row + 1): count for row, count in per_item.items()
        }
