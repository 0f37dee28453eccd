import numpy as np
import pandas as pd
import pytest

from tests.helpers import answers_of, counts_of
from uats_pipeline import UatsError, read_responses

CLEAN = "student,item,correct\nann,q1,1\nann,q2,0\nbob,q1,0\nbob,q2,1\n"
EXPECTED = {("ann", "q1"): 1, ("ann", "q2"): 0, ("bob", "q1"): 0, ("bob", "q2"): 1}


def many_rows(count):
    return "student,item,correct\n" + "".join(f"s{row // 50},q{row % 50},{row % 2}\n" for row in range(count))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", " "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("bob,q1", "\nbob,q1") + ",,\n\n",
        "\ufeff" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Spring exam,,\n,,\n" + CLEAN,
        "Student,All\nExported,2024-01-05\n" + CLEAN,
        CLEAN + "Exported by the gradebook\n",
        CLEAN + "Total,,2\n",
        CLEAN.replace("student,item,correct", "Student ID,Question_Id,IsCorrect"),
        CLEAN.replace(",1\n", ",TRUE\n").replace(",0\n", ",false\n"),
        CLEAN.replace(",1\n", ",Correct\n").replace(",0\n", ",incorrect\n"),
        CLEAN.replace(",1\n", ",1.0\n").replace(",0\n", ",0.0\n"),
        CLEAN.replace("ann", '"ann"'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(write, text):
    assert answers_of(read_responses(write("log.csv", text))) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_accented_names_survive_each_encoding(write, encoding):
    log = read_responses(write("log.csv", CLEAN.replace("ann", "Zoë Müller"), encoding))
    assert set(log.responses["student_id"]) == {"Zoë Müller", "bob"}
    assert log.sources["encoding"][0] == encoding.removesuffix("-sig")


def test_utf8_full_of_symbols_is_not_taken_for_another_encoding(write):
    log = read_responses(write("log.csv", "student,item,correct\n\u2013,q1,\u2713\n\u2717,q1,\u2717\n"))
    assert answers_of(log) == {("\u2013", "q1"): 1, ("\u2717", "q1"): 0}


def test_another_code_page_is_a_setting(write):
    path = write("log.csv", CLEAN.replace("ann", "Иван"), "cp1251")
    assert ("Иван", "q1") in answers_of(read_responses(path, encoding="cp1251"))


def test_ids_are_distinct_and_returned_as_written(write):
    ids = ["007", "7", "1.10", "1.1", "NA", "null", "1234567890123456789", "1234567890123456788", "=1+1", "<script>"]
    log = read_responses(write("log.csv", "student,item,correct\n" + "".join(f"{id},{id},1\n" for id in ids)))
    assert answers_of(log) == {(id, id): 1 for id in ids}


def test_ids_that_a_spreadsheet_rounded_are_refused(write):
    with pytest.raises(UatsError, match=r"row 2.*1\.23457E\+18.*as text"):
        read_responses(write("log.csv", CLEAN.replace("ann", "1.23457E+18")))


def test_a_late_half_is_partial_credit_and_not_rounded_up(write):
    path = write("log.csv", many_rows(50_000) + "late,q1,0.5\n")
    log = read_responses(path)
    assert answers_of(log)["late", "q1"] == 0
    assert counts_of(log)["partial credit"] == 1
    assert answers_of(read_responses(path, credit_needed=0.5))["late", "q1"] == 1


@pytest.mark.parametrize("code", ["9", "99", "-1"])
def test_a_missing_code_is_named_with_its_setting(write, code):
    path = write("log.csv", CLEAN + f"cy,q1,{code}\n")
    with pytest.raises(UatsError, match=rf"log.csv, row 6, column 'correct': '{code}'.*missing_codes"):
        read_responses(path)
    assert answers_of(read_responses(path, missing_codes=[int(code)])) == EXPECTED


def test_a_blank_is_missing_unless_set_otherwise(write):
    path = write("log.csv", CLEAN + "cy,q1,\ncy,q2,NA\n")
    assert answers_of(read_responses(path)) == EXPECTED
    assert answers_of(read_responses(path, blank="wrong")) == EXPECTED | {("cy", "q1"): 0, ("cy", "q2"): 0}


def test_the_first_attempt_counts_and_the_others_are_listed(write):
    path = write("log.csv", "student,item,correct,timestamp\na,q,1,2024-03-02 09:00\na,q,0,2024-03-01 09:00\na,q,1,\n")
    log = read_responses(path)
    assert answers_of(log) == {("a", "q"): 0}
    assert log.set_aside[["file", "row"]].to_numpy().tolist() == [["log.csv", 2], ["log.csv", 4]]
    assert answers_of(read_responses(path, attempt="last")) == {("a", "q"): 1}


def test_with_no_order_the_first_row_is_the_first_attempt(write):
    log = read_responses(write("log.csv", CLEAN + "ann,q2,1\nann,q1,1\n"))
    assert answers_of(log) == EXPECTED
    assert counts_of(log)["another attempt at the same item"] == 2


def test_an_attempt_number_outranks_a_shared_date(write):
    text = "student,item,correct,date,attempt\na,q,1,2024-03-01,2\na,q,0,2024-03-01,1\n"
    assert answers_of(read_responses(write("log.csv", text))) == {("a", "q"): 0}


def test_one_answer_logged_once_per_skill_is_one_response(write):
    path = write("log.csv", "student,item,correct,skill\na,q,1,adding\na,q,1,carrying\n")
    log = read_responses(path)
    assert len(log.responses) == counts_of(log)["another row of the same answer"] == 1
    assert log.items["skills"][0] == ["adding", "carrying"]
    assert len(read_responses(path, skill_rows="set_aside").set_aside) == 1


def test_a_bad_time_loses_the_time_and_keeps_the_answer(write):
    times = ["12.5", "0", "-3", "", "86400", "soon", "8", "9"]
    text = "student,item,correct,seconds\n" + "".join(f"a,q{row},1,{time}\n" for row, time in enumerate(times))
    log = read_responses(write("log.csv", text))
    np.testing.assert_array_equal(log.responses["response_time_s"], [12.5, *[np.nan] * 5, 8, 9])
    assert log.audit.query("kind == 'note'")["rows"].tolist() == [2, 2, 1]


@pytest.mark.parametrize(
    ("name", "cell", "settings", "seconds"),
    [
        ("response_time_ms", "32454", {}, 32.454),
        ("Time taken (min)", "1.5", {}, 90),
        ("duration", "0:01:05", {}, 65),
        ("duration", "1:05", {}, 65),
        ("duration", "65 s", {}, 65),
        ("seconds", "12,5", {}, 12.5),
        ("seconds", "1.234,5", {}, 1234.5),
        ("seconds", "1,234.5", {}, 1234.5),
        ("rt", "4500", {"time_unit": "ms"}, 4.5),
        ("time", "14", {}, 14),
    ],
)
def test_times_become_seconds(write, name, cell, settings, seconds):
    log = read_responses(write("log.csv", f"student;item;correct;{name}\na;q;1;{cell}\n"), **settings)
    assert log.responses["response_time_s"][0] == seconds


@pytest.mark.parametrize(
    ("name", "cell", "fix"),
    [("rt", "4500", "time_unit"), ("seconds", "1,234", "decimal comma"), ("date", "01/02/2024", "date_format")],
)
def test_an_ambiguous_value_is_not_guessed(write, name, cell, fix):
    with pytest.raises(UatsError, match=rf"row 2, column '{name}': '{cell}'.*{fix}"):
        read_responses(write("log.csv", f"student;item;correct;{name}\na;q;1;{cell}\n"))


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("01/03/2024", "13/02/2024"),
        ("3/1/2024 9:05 AM", "2/13/2024 1:05 PM"),
        ("01.03.2024 08:00", "13.02.2024 09:00"),
        ("1 Mar 2024", "13 Feb 2024"),
        ("2024-03-01T09:00:00Z", "2024-03-01T10:00:00+05:30"),
        ("10", "9"),
    ],
)
def test_dates_sort_by_time_and_not_as_text(write, later, earlier):
    text = f"student,item,correct,timestamp\na,q,1,{later}\na,q,0,{earlier}\n"
    assert answers_of(read_responses(write("log.csv", text))) == {("a", "q"): 0}


def test_unusual_names_are_mapped_and_never_guessed(write):
    path = write("log.csv", "kid,prob,ok,hinted\n" + "".join(f"k{row // 4},p{row % 4},1,0\n" for row in range(20)))
    with pytest.raises(UatsError, match=r"kid, prob, ok, hinted.*columns\.student"):
        read_responses(path)
    with pytest.raises(UatsError, match=r"no column 'probe', which columns\.item names\. Did you mean 'prob'"):
        read_responses(path, columns={"student": "kid", "item": "probe", "correct": "ok"})
    assert len(read_responses(path, columns={"student": "kid", "item": "prob", "correct": "ok"}).responses) == 20


def test_two_likely_student_columns_are_ambiguous(write):
    with pytest.raises(UatsError, match=r"'student_id', 'user_id'.*columns\.student"):
        read_responses(write("log.csv", "student_id,user_id,item,correct\na,b,q,1\n"))


@pytest.mark.parametrize("rows", [300, 30_000])
def test_rows_set_aside_keep_their_place_in_a_messy_file(write, rows):
    lines = many_rows(rows).splitlines()
    lines[10:10] = ["", "x,q1,#DIV/0!", "Smith, Jo,q1,1", ",q1,1"][: 4 if rows > 300 else 3]
    log = read_responses(write("log.csv", "\n".join(lines)))
    assert log.set_aside["row"].tolist()[:2] == [12, 13]
    assert log.set_aside["reason"].str.startswith("unreadable").all()
    assert counts_of(log)["read"] == len(log.responses) + len(log.set_aside) == len(lines) - 2


def test_a_large_regular_file_keeps_row_numbers_too(write):
    log = read_responses(write("log.csv", "Title\n\n" + many_rows(30_000) + "s0,q0,1\n"))
    assert log.set_aside["row"].tolist() == [30_004]


@pytest.mark.parametrize("rows", [400, 30_000])
def test_an_unclosed_quote_does_not_swallow_rows(write, rows):
    lines = many_rows(rows).splitlines()
    lines[-20] = 's1,q1,"1'
    with pytest.raises(UatsError, match=f"row {len(lines) - 19}: a quote is not closed"):
        read_responses(write("log.csv", "\n".join(lines)))


def test_too_many_unreadable_rows_stop_the_read(write):
    path = write("log.csv", CLEAN + "cy,q1,maybe\n")
    with pytest.raises(UatsError, match=r"20\.0%.*log.csv, row 6.*'maybe'.*max_unreadable_share"):
        read_responses(path)
    assert answers_of(read_responses(path, max_unreadable_share=0.5)) == EXPECTED


@pytest.mark.parametrize(("text", "message"), [("", "is empty"), ("student,item,correct\n", "a header and no rows")])
def test_a_failed_export_is_named(write, text, message):
    with pytest.raises(UatsError, match=message):
        read_responses(write("log.csv", text))


def test_a_data_frame_keeps_whole_ids_whole_and_is_not_changed():
    frame = pd.DataFrame({"student": [1.0, 2.0, 2.0], "item": [5, 5, "six"], "correct": [True, False, None]})
    before = frame.copy()
    assert answers_of(read_responses(frame)) == {("1", "5"): 1, ("2", "5"): 0}
    pd.testing.assert_frame_equal(frame, before)


def test_a_mistyped_setting_gets_the_nearest_key(write):
    with pytest.raises(UatsError, match=r"no setting 'missing_code'\. Did you mean 'missing_codes'"):
        read_responses(write("log.csv", CLEAN), missing_code=9)


def test_invisible_differences_do_not_split_a_student_and_case_does_not_split_a_skill_or_group(write):
    rows = ["Ann Lee,q1,1,Algebra,Red,5", "Ann\u00a0Lee,q2,1,ALGEBRA.,red,\uff16", "ann lee,q3,0,Algebra,Red,7"]
    log = read_responses(write("log.csv", "\n".join(["student,item,correct,skill,group,seconds", *rows])))
    assert log.responses["student_id"].tolist() == ["Ann Lee", "Ann Lee", "ann lee"]
    assert counts_of(log)["student ids that differ only in case, kept apart"] == 3
    assert log.items["skills"].tolist() == [["Algebra"]] * 3
    assert log.responses[["group", "response_time_s"]].to_numpy().tolist() == [["Red", 5], ["Red", 6], ["Red", 7]]


def test_a_score_is_always_a_share_of_its_maximum(write):
    with pytest.raises(UatsError, match="scored out of 4, but no score"):
        read_responses(write("log.csv", CLEAN.replace("correct", "score")), max_score=4)
    halves = write("log.csv", CLEAN.replace("correct", "score").replace(",1\n", ",0.5\n"))
    assert answers_of(read_responses(halves, max_score=0.5)) == EXPECTED
    assert answers_of(read_responses(write("log.csv", CLEAN), max_score=4)) == EXPECTED
