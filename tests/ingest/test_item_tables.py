import pandas as pd
import pytest

from uats_pipeline import UatsError, read_responses

SHEET = pd.DataFrame({"student": ["a", "b"], "Q1": [1, 0], "Q2": [0, 1]})


@pytest.mark.parametrize(
    "text",
    [
        "item_id,skills\nQ1,add;carry\nQ2,carry\n",
        'item_id,skills\nQ1,"add, carry"\nQ2,carry\n',
        "Item,Skill\nQ1,add\nQ1,carry\nQ2,carry\n",
        "item,knowledge_code\nQ2,['carry']\nQ1,\"['add', 'carry']\"\n",
        "item,add,carry\nQ1,1,1\nQ2,0,1\n",
        "item,add,carry\nQ1,x,x\nQ2,,x\n",
        "item,skills\nQ1,add|carry\nQ2,carry\nExported on Monday\n",
        "add,carry\n1,1\n0,1\n",
    ],
)
def test_each_way_of_listing_skills(write, text):
    assert read_responses(SHEET, items=write("bank.csv", text)).items["skills"].tolist() == [
        ["add", "carry"],
        ["carry"],
    ]


@pytest.mark.parametrize("text", ["item_id\nQ1\nQ2\nQ3\n", "Question\r\nQ3\r\n\r\nQ1\r\n", "item,\nQ3,\nQ2,\n"])
def test_a_list_of_ids_alone_adds_items(write, text):
    assert read_responses(SHEET, items=write("new.csv", text)).items["item_id"].tolist() == ["Q1", "Q2", "Q3"]


def test_a_bare_q_matrix_follows_the_sheets_columns(write):
    log = read_responses(SHEET[["student", "Q2", "Q1"]], items=write("q.txt", "1\t0\t1\n0\t1\t0\n"))
    assert log.items["skills"].tolist() == [["2"], ["1", "3"]]


def test_a_comma_in_a_skills_name_stays(write):
    log = read_responses(SHEET, items=write("i.csv", 'item,skill\nQ1,"Factors, Multiples and Primes"\nQ2,\n'))
    assert log.items["skills"].tolist() == [["Factors, Multiples and Primes"], []]


def test_enemies_attributes_and_unanswered_items_are_kept(write):
    items = read_responses(
        SHEET, items=write("i.csv", "item,enemies,format\nQ1,Q2;Q3,graph\nQ2,,text\nQ3,,text\n")
    ).items
    assert items["enemies"].tolist() == [["Q2", "Q3"], [], []]
    assert items["format"].tolist() == ["graph", "text", "text"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,skill\n1,add\n2,add\n", "shares no item"),
        ("1,0\n0,1\n1,1\n", "3 rows and no item ids.*2 items"),
        ("item,key\nQ1,A\nQ1,B\n", "'Q1' has more than one key"),
        ("item,max_score\nQ1,1\nQ2,lots\n", "row 3.*'lots'"),
    ],
)
def test_a_faulty_item_table_is_explained(write, text, message):
    with pytest.raises(UatsError, match=message):
        read_responses(SHEET, items=write("i.csv", text))
