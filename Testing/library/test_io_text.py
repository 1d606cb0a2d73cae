"""Reading tables and landmarks as spreadsheets and older versions of Slicer write them."""

import csv
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ShapePriorLib.analysis.metadata import read_patients
from ShapePriorLib.cohort import Case, Cohort
from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.io.tables.files import read_table, write_table
from ShapePriorLib.io.tables.landmarks import read_landmarks

COHORT = Cohort(np.zeros((2, 3, 2)), np.zeros((3, 2), int), (Case("a", 1), Case("b", 1)))
TABLE = "case,group,weight\nliver_01,healthy,71.5\nMüller,ill,1080.25\nliver_03,healthy,\n"
TABLES = {
    "clean": TABLE,
    "semicolons and decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "tabs": TABLE.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "empty rows": "\n" + TABLE.replace("\n", "\n,,\n\n"),
    "title": "Livers, 2024\nExported today,,\n" + TABLE.replace("healthy,\n", "healthy,NA\n"),
    "sep line": "sep=;\n" + TABLE.replace(",", ";"),
    "other letter case": TABLE.upper().replace("HEALTHY", "healthy", 1).replace("ILL", "ill"),
    "spaces": TABLE.replace(",", " , "),
    "file names": TABLE.replace("liver_01", r"C:\labels\liver_01.nii.gz"),
    "decomposed accents": TABLE.replace("ü", "u\u0308"),
    "thousands": TABLE.replace("1080.25", '"1,080.25"'),
    "row names from R": "".join(f'"{n or ""}",{line}\n' for n, line in enumerate(TABLE.splitlines())),
    "total and repeated headings": TABLE + "case,group,weight\nTotal,,1151.75\n",
}

FCSV = """# Markups fiducial file version = 4.13
# CoordinateSystem = LPS
# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID
1,-1.5,20.125,3,0,0,0,1,1,1,0,dome,,,2,0
2,0,0,0,0,0,0,1,1,1,0,notch,,,0,0
3,4,-5,6,0,0,0,1,1,1,0,tip,,
"""
RAS = FCSV.replace("-1.5,20", "1.5,-20").replace("4,-5", "-4,5")
POINTS = [
    {"label": "dome", "position": [-1.5, 20.125, 3]},
    {"label": "notch", "position": [0, 0, 0], "positionStatus": "undefined"},
    {"label": "tip", "position": [4, -5, 6], "positionStatus": "defined"},
]


def encode_markups(factors=(1, 1, 1), **fields):
    points = [point | {"position": np.multiply(point["position"], factors).tolist()} for point in POINTS]
    return json.dumps({"markups": [{"type": "Fiducial", "controlPoints": points, **fields}]})


LANDMARKS = {
    "clean.fcsv": FCSV,
    "one.fcsv": FCSV.replace("LPS", "1"),
    "ras.FCSV": RAS.replace("LPS", "ras"),
    "zero.fcsv": RAS.replace("LPS", "0"),
    "spreadsheet.fcsv": "\ufeffLiver points;;\n" + FCSV.replace(",", ";").replace(".", ",").replace("\n", ";\r\n;;\n"),
    "lps.mrk.json": "\ufeff" + encode_markups(),
    "ras.mrk.json": encode_markups((-1, -1, 1), coordinateSystem="RAS"),
    "microns.mrk.json": encode_markups(1000, coordinateUnits=["um", "UCUM", "micrometer"]),
    "totals.csv": "label,l,p,s\ndome\0,-1.5,20.125,3\nnotch,,,\ntip,4,-5,6\nTotal,2.5,15.125,9\n",
    "table.csv": "Label;R;A;S;Defined\n;;;;\ndome;1,5;-20,125;3;1\nnotch;0;0;0;0\ntip;-4;5;6;1\n",
}


def write_file(tmp_path, text, name="a.csv"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


@pytest.mark.parametrize("variant", TABLES)
def test_every_csv_variant_gives_the_same_table(variant, tmp_path):
    table = read_table(write_file(tmp_path, TABLES[variant])).select_cases(["liver_01", "liver_03", "Müller"])
    assert table.parse_categories("group") == ["healthy", "healthy", "ill"]
    np.testing.assert_array_equal(table.parse_numbers("Weight"), [71.5, np.nan, 1080.25])


def test_cases_match_by_patient_directory_without_leading_zeros(tmp_path):
    table = read_table(write_file(tmp_path, "age,patient\n50,7\n60,12\n"))
    assert table.select_cases(["012/liver", "007/liver"]).get_column("age") == ["60", "50"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('case,weight\na,"1,500"\n', "line 2, weight: '1,500' may be 1.5 or 1500"),
        ("case;weight\na;1.500\n", "may be 1.5 or 1500"),
        ("case,weight\na,70 kg\n", "'70 kg' is not a plain number"),
        ("case,weight\na,1e999\n", "not a plain number"),
        ("case,weight\na,1\nb,71,5\nc,1\n", "line 3: has 3 cells under 2 headings"),
        ("case,weight\na,1\nA,2\n", r"differing rows \(lines 2, 3\)"),
        ("case,weight\nb,1\n", "no row for the case 'a'"),
        ("case,mass\na,1\n", "no column 'weight'"),
        ("case,weight\n", "not a table"),
        ("case,weight\nMüller,1\n".encode("utf-16"), "save it as CSV UTF-8"),
    ],
)
def test_an_invalid_or_ambiguous_table_is_rejected_with_the_cause(text, cause, tmp_path):
    with pytest.raises(ShapePriorError, match=cause):
        read_table(write_file(tmp_path, text)).select_cases(["a"]).parse_numbers("weight")


def test_text_is_never_written_as_a_formula(tmp_path):
    names = ["=1+1", "+a", "-a", "@a", " =a", "\ta"]
    write_table(tmp_path / "a.csv", ["=case", "score"], [(name, -1.5) for name in names])
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert rows == [["'=case", "score"], *([f"'{name}", "-1.5"] for name in names)]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.from_regex(r'[=@a-cé肝][a-c,;" ]{0,5}x', fullmatch=True), st.floats(-1e9, 1e9)), min_size=1)
)
def test_a_table_survives_a_round_trip(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    write_table(path, ["case", "value"], rows)
    table = read_table(path)
    assert list(zip(table.get_column("case"), table.parse_numbers("value"), strict=True)) == rows


@pytest.mark.parametrize("name", LANDMARKS)
def test_every_file_variant_gives_the_same_landmarks(name, tmp_path):
    landmarks = read_landmarks(write_file(tmp_path, LANDMARKS[name], name))
    assert landmarks.labels == ("dome", "notch", "tip")
    assert landmarks.is_defined.tolist() == [True, False, True]
    np.testing.assert_allclose(landmarks.points[landmarks.is_defined], [[-1.5, 20.125, 3], [4, -5, 6]])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.fcsv", FCSV.replace("# CoordinateSystem = LPS\n", ""), "RAS or LPS"),
        ("a.fcsv", FCSV.replace("LPS", "2"), "coordinate system is '2'"),
        ("a.fcsv", FCSV.replace("-1.5", "-1,5"), "line 4"),
        ("a.fcsv", FCSV.replace("-1.5", "nan"), "line 4"),
        ("a.csv", "label,x,y,z\na,1,2,3\n", "l, p, s or r, a, s"),
        ("a.csv", "label,l,p,s\na,1,,3\nb,1,2,3\n", "line 2: lacks"),
        ("a.mrk.json", encode_markups()[:-9], "not valid JSON"),
        ("a.mrk.json", encode_markups(np.nan), "three numbers"),
        ("a.mrk.json", encode_markups(coordinateUnits="in"), "unit is 'in'"),
        ("a.mrk.json", '{"markups": []}', "no landmark"),
    ],
)
def test_invalid_landmarks_are_rejected_with_the_cause(name, text, cause, tmp_path):
    with pytest.raises(ShapePriorError, match=cause):
        read_landmarks(write_file(tmp_path, text, name))


def test_a_formula_error_is_rejected_as_a_category(tmp_path):
    with pytest.raises(ShapePriorError, match="line 3, group: '#REF!'"):
        read_table(write_file(tmp_path, TABLE.replace("ill", "#REF!"))).parse_categories("group")


def test_an_unknown_position_status_is_rejected(tmp_path):
    (tmp_path / "a.mrk.json").write_text(encode_markups().replace('"defined"', '"placed"'))
    with pytest.raises(ShapePriorError, match="positionStatus is 'placed'"):
        read_landmarks(tmp_path / "a.mrk.json")


@pytest.mark.parametrize("headings", ['"","case"', '"","id"', "Unnamed: 0,id", "No.,Case ID"])
def test_row_numbers_are_not_taken_for_cases(headings, tmp_path):
    table = read_table(write_file(tmp_path, f"{headings},group\n1,003,c\n2,001,a\n3,004,d\n"))
    assert table.select_cases(["001", "003"]).get_column("group") == ["a", "c"]
    with pytest.raises(ShapePriorError, match="no row for the case '002'"):
        table.select_cases(["001", "002", "003"])


def test_cases_may_be_row_names(tmp_path):
    assert read_table(write_file(tmp_path, '"","group"\nb,x\na,y\n')).select_cases(["a"]).line_numbers == (3,)


def test_two_columns_that_match_the_cases_differently_are_rejected(tmp_path):
    with pytest.raises(ShapePriorError, match="column 'rank' or 'id'"):
        read_table(write_file(tmp_path, "rank,id\n1,002\n2,001\n")).select_cases(["001", "002"])


@pytest.mark.parametrize("heading", ["patient", "patient_id", "PatientID", "Subject No."])
def test_the_patient_column_is_found_under_its_usual_headings(heading, tmp_path):
    path = write_file(tmp_path, f"case,group,{heading}\nb,post,p1\na,pre,p2\n")
    assert read_patients(path, COHORT, "group") == read_patients(path, COHORT) == ["p2", "p1"]
    assert read_patients(path, COHORT, heading) is None


def test_two_patient_columns_are_rejected(tmp_path):
    with pytest.raises(ShapePriorError, match="'subject' or 'patient_id'"):
        read_patients(write_file(tmp_path, "case,subject,patient_id\na,1,1\nb,2,1\n"), COHORT)


@pytest.mark.parametrize("label", ["Mean", "Total", "Sum", "Average"])
def test_a_landmark_named_like_a_summary_row_is_kept(label, tmp_path):
    assert read_landmarks(write_file(tmp_path, f"label,l,p,s\na,1,2,3\n{label},4,5,6\n")).labels == ("a", label)


def test_an_unversioned_fcsv_is_ras_with_the_label_first(tmp_path):
    landmarks = read_landmarks(write_file(tmp_path, "# version = 2\ndome,1.5,-2,3,1,1\n", "a.fcsv"))
    assert (landmarks.labels, landmarks.points.tolist()) == (("dome",), [[-1.5, 2, 3]])


def test_a_row_that_matches_several_cases_is_rejected(tmp_path):
    with pytest.raises(ShapePriorError, match="line 2: matches several cases"):
        read_table(write_file(tmp_path, "patient,age\np1,50\n")).select_cases(["p1/left", "p1/right"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["045Y", "", "102Y"], [45, np.nan, 102]),
        (["71,5 kg", "80kg", "64 KG"], [71.5, 80, 64]),
        (["1,5E+03", "2", "3"], [1500, 2, 3]),
        (["2a", "2b", "3a"], ["2a", "2b", "3a"]),
        (["T1w", "T2w", "T1w"], ["T1w", "T2w", "T1w"]),
    ],
)
def test_a_unit_after_every_number_is_ignored(tmp_path, cells, expected):
    path = write_file(tmp_path, "case;value\n" + "".join(f"c{n};{cell}\n" for n, cell in enumerate(cells)))
    np.testing.assert_array_equal(read_table(path).parse_values("value"), expected)


def test_numeric_identifiers_match_without_zero_decimals_and_are_rejected_if_rounded(tmp_path):
    text = "case,patient\na,1003.0\nb,1003\nc,1.10\n"
    assert read_table(write_file(tmp_path, text)).parse_categories("patient") == ["1003", "1003", "1.10"]
    with pytest.raises(ShapePriorError, match="line 4, patient: a spreadsheet has rounded"):
        read_table(write_file(tmp_path, text.replace("1.10", "1.23457E+11"))).parse_categories("patient")
