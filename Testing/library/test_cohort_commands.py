"""The cohort commands and their HTML reports."""

import json
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from saving import save_image
from shapes import make_organ

import ShapePriorLib as sp
from ShapePriorLib.cli import main
from ShapePriorLib.synthetic import add_leak

pytestmark = pytest.mark.usefixtures("short_rbm_training")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.urls = [], [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def contours():
    cohort = sp.correspond([make_organ(seed, dimension=2, spacing=1) for seed in range(12)], points=40)
    return replace(cohort, cases=tuple(replace(case, name=f"smith{n}") for n, case in enumerate(cohort.cases)))


@pytest.fixture
def run_cli(contours, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    contours.save("a.cohort")
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_check_ranks_a_directory_and_continues_after_an_unreadable_file(run_cli, model):
    model.save("organ.shapeprior")
    save_image(make_organ(40, spacing=2), Path("in/=1+1.nii.gz"))
    save_image(add_leak(make_organ(41, spacing=2), relative_radius=0.7), Path("in/<i>x.nii.gz"))
    assert run_cli("check in --model organ.shapeprior")[0] == 0
    Path("in/broken.nrrd").write_text("nothing")
    status, out, errors = run_cli("check in --model organ.shapeprior --json -o t.csv --report r.html")
    rows = json.loads(out)
    assert status == 1 and errors.count("\n") == 1 and "broken.nrrd" in errors
    assert [Path(row["file"]).name for row in rows] == ["<i>x.nii.gz", "=1+1.nii.gz", "broken.nrrd"]
    assert rows[0]["score"] > 0.5 > rows[1]["score"] and rows[2]["score"] is None
    assert "\n'=1+1," in Path("t.csv").read_text()
    page = Page("r.html")
    assert page.texts.index("<i>x") < page.texts.index("=1+1") and not {"i", "script"} & set(page.tags)
    assert page.urls and all(url.startswith("data:image/png") for url in page.urls)


def test_an_omitted_output_name_does_not_overwrite_a_label_map(run_cli):
    before = save_image(make_organ(0, spacing=4), Path("a.nii.gz")).read_bytes()
    save_image(make_organ(1, spacing=4), Path("b.nii.gz"))
    assert run_cli("check -o a.nii.gz b.nii.gz")[0] == 1 and Path("a.nii.gz").read_bytes() == before


def test_model_and_evaluation_reports_contain_no_case_names(run_cli, contours, monkeypatch):
    monkeypatch.setattr("ShapePriorLib.analysis.measures.SAMPLE_COUNT", 2)
    replace(sp.learn(contours), card="<script>x").save("a.shapeprior")
    assert run_cli("report a.shapeprior -o model.html")[0] == 0
    Path("p.csv").write_text("case,patient\n" + "".join(f"smith{n},{n // 2}\n" for n in range(12)))
    status, out, _ = run_cli("evaluate a.cohort --patients p.csv --folds 2 --distance surface -o q.csv --report q.html")
    assert status == 0 and "point to surface" in out and "generalisation,pca,6," in Path("q.csv").read_text()
    for page in Page("model.html"), Page("q.html"):
        assert "smith" not in "".join(page.texts) and "script" not in page.tags and page.tags.count("img") == 5
    assert "12 of 6 patients" in "".join(Page("q.html").texts)


def test_evaluate_options_reach_the_library(run_cli, monkeypatch):
    spy = Mock(side_effect=sp.ShapePriorError("stopped by the test"))
    monkeypatch.setattr("ShapePriorLib.analysis.evaluation.evaluate", spy)
    Path("p.csv").write_text("case,patient\n" + "".join(f"smith{n},{n // 2}\n" for n in range(12)))
    run_cli("evaluate a.cohort --patients p.csv --folds 3 --sizes 4 6 --rigid --ssc --seed 7")
    expected = {"folds": 3, "sizes": [4, 6], "scale": False, "ssc": True, "seed": 7}
    assert {key: spy.call_args.kwargs[key] for key in expected} == expected
    assert list(spy.call_args.kwargs["patients"]) == [str(n // 2) for n in range(12)]


def test_compare_writes_its_map_and_escapes_group_names(run_cli):
    Path("g.csv").write_text("case,group\n" + "".join(f"smith{n},{['<i>x', '=1+1'][n % 2]}\n" for n in range(12)))
    status, out, _ = run_cli(
        "compare a.cohort g.csv --between =1+1 <i>x --permutations 99 -o out --report c.html --json"
    )
    assert status == 0 and json.loads(out)["groups"] == ["=1+1", "<i>x"]
    assert sorted(file.suffix for file in Path("out").glob("[!.]*")) == [".csv", ".png", ".vtp"]
    assert "i" not in Page("c.html").tags and "Where <i>x differs from =1+1" in Page("c.html").texts


def test_compare_tests_a_variable_and_adjusts_for_covariates(run_cli):
    rows = [f"smith{n};{40 + 3 * n},5;{'FM'[n % 2]};{'ab'[n % 3 == 0]}" for n in range(1, 12)]
    Path("g.csv").write_text("\n".join(["case;Age;sex;group", "smith0;;F;a", *rows]))
    status, out, err = run_cli("compare a.cohort g.csv --variable age --covariates sex --report c.html --json")
    assert status == 0 and "value of age: smith0" in err and "Where shape changes with age" in Page("c.html").texts
    assert [json.loads(out)[key] for key in ("variable", "covariates", "omitted")] == ["age", ["sex"], ["smith0"]]
    assert "smith" not in "".join(Page("c.html").texts)
    assert (
        "b (3 patients) against a (8), adjusted for age, sex"
        in run_cli("compare a.cohort g.csv --covariates age sex")[1]
    )


def test_a_cohort_is_extended_exported_and_imported(run_cli, contours):
    save_image(make_organ(20, dimension=2, spacing=1)[::-1, :], Path("new.nrrd"))
    assert run_cli("extend a.cohort new.nrrd -o a.cohort")[0] == 0
    assert run_cli("export-cases a.cohort -o cases")[0] == 0
    assert run_cli("import-points cases/particles --mesh cases/mean.vtp -o b.cohort")[0] == 0
    imported = sp.load_cohort("b.cohort")
    assert imported.names[:2] == ["new", "smith0"] and np.allclose(imported.points[1], contours.points[0], atol=1e-5)
