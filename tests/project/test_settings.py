import pytest

from tests.helpers import CHECKOUT
from uats_pipeline import UatsError
from uats_pipeline.project.folder import TEMPLATE, Project
from uats_pipeline.project.settings.declaration import declare


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


def test_the_checkout_is_the_template_project():
    for path in TEMPLATE.rglob("*.yaml"):
        assert (CHECKOUT / path.relative_to(TEMPLATE)).read_text() == path.read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source: a.csv\ntest_lenght: 5", "no setting 'test_lenght'. Did you mean 'test_length'"),
        ("source: a.csv\ncolumns: {studnet: x}", "'columns.studnet'. Did you mean 'columns.student'"),
        ("source: a.csv\nuats: {epochs: 2}", "Did you mean 'uats.max_epochs'"),
        ("source: a.csv\npatience: 2", "Did you mean 'uats.patience'"),
        ("source: a.csv\nselectors: [fischer]", "selectors: .*Did you mean 'fisher'"),
        ("source: a.csv\nfolds: many", "folds is 'many'"),
        ("source: a.csv\nuats: {patience: 0}", "patience must be above 0"),
        ("source: a.csv\nfolds: 2\nfolds: 3", "line 3.*duplicate key"),
        ("source: a.csv\ncolumns:\n\tstudent: x", "line 3.*not tabs"),
        ("folds: 2", "either `source`"),
        ("", "key: value"),
    ],
)
def test_a_faulty_file_names_the_key_and_the_fix(project, write, text, message):
    write("assets/exam.yaml", text)
    with pytest.raises(UatsError, match=f"assets/exam.yaml.*{message}"):
        project.dataset("exam")


def test_assignments_take_yaml_values(project, write):
    write("assets/exam.yaml", "source: a.csv\ncolumns:\nseed:\n")
    assignments = ["models=[1pl, 2PL]", "selectors=random,fisher", "columns.item=007", "date_format=%d/%m", "folds=3"]
    settings = project.dataset("exam", assignments).settings
    assert (settings.models, settings.selectors, settings.folds) == (["1pl", "2pl"], ["random", "fisher"], 3)
    assert (settings.columns.item, settings.date_format, settings.seed) == ("007", "%d/%m", 0)


def test_ids_in_a_settings_file_stay_as_written(project, write):
    write("assets/exam.yaml", "source: a.csv\nexclude_items: [007, 1.10, 12, no]\nseed: 010\n")
    settings = project.dataset("exam").settings
    assert (settings.exclude_items, settings.seed) == (["007", "1.10", "12", "no"], 10)


def test_declaring_again_keeps_comments_and_other_settings(project, write):
    path = write("assets/spring.yaml", "source: spring.csv\nfolds: 2  # enough for now\n")
    declare(project, ["spring.csv"], None, None, None, ["seed=4"]).save()
    assert "folds: 2  # enough for now" in path.read_text()
    assert project.dataset("spring").settings.seed == 4


def test_a_file_of_the_same_name_does_not_take_over_a_dataset(project):
    for file in ("2023/Résultats 1.csv", "2024/Résultats 1.csv", "2023/Résultats 1.csv"):
        declare(project, [file], None, None, None, []).save()
    assert project.dataset_names() == ["Resultats_1", "Resultats_1_2"]
    assert project.dataset("Resultats_1").settings.source == ["2023/Résultats 1.csv"]


def test_a_name_cannot_leave_the_project(project):
    with pytest.raises(UatsError, match="cannot name a dataset"):
        declare(project, ["a.csv"], "../elsewhere", None, None, [])
