import json
import shutil

import pandas as pd
import pytest

from tests.helpers import uats
from uats_pipeline import UatsError, load_release


@pytest.fixture
def bundle(released, tmp_path):
    (folder,) = released[0].glob("output/exam/releases/0001-*")
    return shutil.copytree(folder, tmp_path / "bundle")


def test_it_holds_no_pickle_student_path_or_unneeded_column_and_no_miskeyed_item(released, bundle):
    assert {path.suffix for path in bundle.iterdir()} == {".parquet", ".json", ".safetensors"}
    text = "".join(
        pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_bytes().decode("latin-1")
        for path in bundle.iterdir()
    )
    assert not [word for word in (*released[1].true_students["student_id"], "log.csv", "hidden") if word in text]
    release = load_release(bundle)
    assert release.manifest["left_out"] == ["q09"]
    assert len(release.item_ids) == 39
    assert {"format", "data_hash", "settings", "seed", "versions", "metrics", "threads"} <= set(release.manifest)
    assert 0.85 < release.bank.parameters["responses"].max() / 400 < 0.95


def test_any_damaged_or_missing_file_is_refused(bundle):
    for path in sorted(bundle.iterdir()):
        whole = path.read_bytes()
        for damaged in (whole[:-5], whole.replace(b"1", b"0", 1) if b"1" in whole else b"", None):
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(UatsError, match=r"damaged|no current release"):
                load_release(bundle)
        path.write_bytes(whole)
    assert load_release(bundle).start().next_items()


def test_a_newer_format_is_refused(bundle):
    (bundle / "manifest.json").write_text(json.dumps({"format": 4}))
    with pytest.raises(UatsError, match=r"format 4.*Upgrade"):
        load_release(bundle)


def test_scoring_keeps_every_student_and_gives_a_sittings_ability(released, tmp_path):
    release = load_release(released[0] / "output/exam")
    sitting = release.start()
    item = sitting.next_items()[0]
    sitting.answer(item, True)
    (tmp_path / "new.csv").write_text(f"student,{item},q99\n007,1,0\n=1+1,0,\nabsent,,\nlost,,1\n")
    result = uats("score", "exam", "new.csv", "--project", released[0], "--output", "out.csv", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    scores = pd.read_csv(tmp_path / "out.csv", dtype={"student_id": str}).set_index("student_id")
    assert scores["status"].to_dict() == {"007": "scored", "'=1+1": "scored", "absent": "no data", "lost": "no data"}
    assert scores.loc["007", ["ability", "standard_error", "ignored"]].tolist() == pytest.approx(
        [sitting.ability, sitting.standard_error, 1], abs=1e-4
    )
    assert scores["ability"].isna().sum() == 2


@pytest.mark.slow
def test_files_whose_names_differ_after_a_dot_keep_scores_of_their_own(released, tmp_path):
    shutil.copytree(released[0], tmp_path, dirs_exist_ok=True)
    first, second = load_release(tmp_path / "output/exam").item_ids[:2]
    for name in ("2027.01.csv", "2027.02.csv"):
        (tmp_path / name).write_text(f"student,{first},{second}\nann,1,0\nbo,0,1\n")
        assert uats("score", "exam", name, cwd=tmp_path).returncode == 0
        assert (tmp_path / "output/exam/scores" / name).exists()


@pytest.mark.slow
def test_scoring_a_sheet_skips_its_key_row_and_keeps_namesakes_apart_unless_they_are_attempts(released, tmp_path):
    first, second = load_release(released[0] / "output/exam").item_ids[:2]
    (tmp_path / "new.csv").write_text(f"name,{first},{second}\nKey,A,B\nAnn,A,C\nBo,D,B\nAnn,A,B\n")
    command = ("score", "exam", "new.csv", "--project", released[0], "--output", "out.csv")
    assert "sharing a name, and kept apart: Ann (2)" in uats(*command, cwd=tmp_path).stdout
    assert pd.read_csv(tmp_path / "out.csv")["student_id"].tolist() == ["Ann", "Ann (2)", "Bo"]
    refused = uats(*command, "--set", "columns.student=name", cwd=tmp_path)
    assert "same student: Ann (first: new.csv, row 5)" in refused.stderr
    assert uats(*command, "--set", "attempt=last", cwd=tmp_path).returncode == 0
    assert pd.read_csv(tmp_path / "out.csv")["student_id"].tolist() == ["Ann", "Bo"]
