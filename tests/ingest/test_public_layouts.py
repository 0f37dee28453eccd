"""The public datasets' layouts, on rows written for these tests."""

import json
import zipfile

import pytest

from tests.helpers import answers_of, counts_of
from uats_pipeline import UatsError, read_responses

HEADER_2009 = "order_id,user_id,problem_id,original,correct,ms_first_response,skill_id,skill_name\n"
REST_2009 = "12,1,20,0,1,900,4,Aire\n30,1,10,1,1,800,4,Aire\n13,2,30,1,1,-5,,\n"
NIPS_HEADER = "QuestionId,UserId,AnswerId,IsCorrect,CorrectAnswer,AnswerValue\n"
NIPS_FILES = {
    "data/train_data/train_task_1_2.csv": NIPS_HEADER + "1,7,100,1,2,2\n1,7,101,0,2,3\n2,8,102,1,1,1\n",
    "data/train_data/train_task_3_4.csv": NIPS_HEADER + "1,7,100,1,4,4\n",
    "data/test_data/test_public_answers_task_2.csv": "QuestionId,UserId,AnswerId,AnswerValue\n1,9,5,1\n",
    "data/metadata/question_metadata_task_1_2.csv": 'QuestionId,SubjectId\n1,"[3, 32, 39]"\n2,"[3, 32]"\n9,[3]\n',
    "data/metadata/question_metadata_task_3_4.csv": 'QuestionId,SubjectId\n1,"[3, 32]"\n',
    "data/metadata/subject_metadata.csv": "SubjectId,Name,ParentId,Level\n3,All,NULL,0\n32,Sums,3,1\n39,Halves,32,2\n",
    "data/metadata/student_metadata_task_1_2.csv": "UserId,Gender,DateOfBirth,PremiumPupil\n7,1,,1.0\n8,0,,0.0\n",
    "data/metadata/answer_metadata_task_1_2.csv": "AnswerId,DateAnswered,Confidence,GroupId,QuizId,SchemeOfWorkId\n"
    "100.0,2020-03-02 09:00:00.000,,1,1,\n101.0,2020-03-01 09:00:00.000,,1,1,\n,2020-03-01 09:00:00.000,,1,1,\n",
    "data/images/1.jpg": "not a table",
}


@pytest.mark.parametrize(
    "first_answer",
    [
        "11,1,10,1,0,2500,4.0,Aire\n11,1,10,1,0,2500,5.0,Carré\n11,1,10,1,0,2500,5.0,Carré\n",
        "11,1,10,1,0,2500,4,Aire\n11,1,10,1,0,2500,5,Carré\n",
        "11,1,10,1,0,2500,4_5,Carré\n",
    ],
    ids=["first", "corrected", "collapsed"],
)
def test_each_release_of_assistments_2009(write, first_answer):
    path = write("skill_builder_data.csv", HEADER_2009 + REST_2009 + first_answer, "latin-1")
    log = read_responses(path)
    assert log.sources["read_as"][0] == "ASSISTments 2009"
    assert answers_of(log) == {("1", "10"): 0, ("2", "30"): 1}
    assert log.items["skills"].tolist() == [["4", "5"], []]
    assert log.responses["response_time_s"][0] == 2.5
    assert counts_of(log)["scaffolding"] == 1
    assert ("1", "20") in answers_of(read_responses(path, scaffolding="keep"))


def test_assistments_2012_with_fractions_and_cells_of_several_lines(write):
    text = (
        '"problem_log_id","skill","problem_id","user_id","start_time","original","correct","actions",'
        '"ms_first_response","skill_id"\n'
        '2,"Area",10,1,2012-09-28 15:11:27,1,1,"---\n- - start\n\n- ""a,b""\n",9000,4\n'
        '1,"Area",10,1,2012-09-27 15:11:27.85,1,0.375,"---\n",7000,4\n'
        '3,"",11,1,2012-09-29 15:11:27,1,1,"",8000,\n'
    )
    log = read_responses(write("2012.csv", text))
    assert log.sources["read_as"][0] == "ASSISTments 2012"
    assert answers_of(log) == {("1", "10"): 0, ("1", "11"): 1}
    assert counts_of(log)["partial credit"] == 1


@pytest.mark.parametrize("student", ["studentId", "ITEST_id"])
def test_assistments_2017_keeps_the_first_action(write, student):
    header = f"{student},skill,problemId,startTime,timeTaken,correct,original\n"
    log = read_responses(write("2017.csv", header + "8,noskill,5,1100,4,1,1\n8,noskill,5,1090,9,0,1\n"))
    assert log.responses[["correct", "response_time_s"]].to_numpy().tolist() == [[0, 9]]
    assert log.items["skills"][0] == []


def test_unrelated_public_ids_are_not_merged(write):
    later = write("2017.csv", "studentId,problemId,timeTaken,correct,original\n1,5,4,1,1\n")
    with pytest.raises(UatsError, match="ids are unrelated"):
        read_responses([write("2009.csv", HEADER_2009 + REST_2009), later])


@pytest.mark.parametrize("packed", [False, True])
def test_the_nips_edu_download(write, tmp_path, packed):
    source = tmp_path / ("data.zip" if packed else "data")
    if packed:
        with zipfile.ZipFile(source, "w") as archive:
            for name, text in NIPS_FILES.items():
                archive.writestr(name, text)
    else:
        for name, text in NIPS_FILES.items():
            write(name, text)
    log = read_responses(source)
    assert answers_of(log) == {("7", "1"): 0, ("8", "2"): 1}
    assert log.items["skills"].tolist() == [["Halves"], ["Sums"]]
    assert log.responses["group"].fillna("").tolist() == ["female", ""]
    assert (log.sources["read_as"] == "not read").sum() == 3
    assert answers_of(read_responses(source, nips_edu_tasks="3-4")) == {("7", "1"): 1}
    assert read_responses(source, columns={"group": "PremiumPupil"}).responses["group"].tolist() == ["1.0", "0.0"]


def test_the_uats_authors_json(write):
    students = [{"user_id": 4, "q_ids": [10, 11], "labels": [1, 0]}, {"q_ids": [11], "labels": [1]}]
    log = read_responses(write("train.json", json.dumps(students)))
    assert answers_of(log) == {("4", "10"): 1, ("4", "11"): 0, ("train:2", "11"): 1}
    with pytest.raises(UatsError, match=r"object 1.*same length"):
        read_responses(write("bad.json", '[{"q_ids": [1, 2], "labels": [1]}]'))
