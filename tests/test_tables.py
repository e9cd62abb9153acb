"""`segment table`, on files as people save them."""

import json
from itertools import permutations
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import read, read_csv

from segment import SegmentError, match_classes

HEADER = "id,größe,mass,kind\n"
BODY = "1,1.5,1200.25,a\n2,-1.75,1300.5,a\n3,8.5,5200,b\n4,9.25,5400.75,b\n5,9,5300,a\n"
CLEAN = HEADER + BODY


def clustered(run, content, *arguments, name="t.csv"):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    finished = run("table", name, "-k", 2, "--init", "strided", "--json", *arguments)
    assert finished.status == 0, finished.err
    return {key: value for key, value in json.loads(finished.out).items() if key != "input"}


def test_the_clean_file(run):
    report = clustered(run, CLEAN, "--classes", "kind")
    assert (report["rows"], report["columns"], report["sizes"]) == (5, ["größe", "mass"], [2, 3])
    assert (report["accuracy"], report["confusion"]) == (0.8, [[2, 1], [0, 2]])
    assert [list(row.values()) for row in read_csv("outputs/t/labels.csv")][1:3] == [
        ["2", "1"],
        ["3", "2"],
    ]
    assert read_csv("outputs/t/centers.csv")[0] == {
        "cluster": "1",
        "size": "2",
        "größe": "-0.125",
        "mass": "1250.375",
    }
    printed = run("table", "t.csv", "-k", 2, "--classes", 4).out
    for expected in (
        "größe, mass",
        "id (an id)",
        "33.3%",
        "Accuracy 80.00%",
        "largest class gives 60.00%",
    ):
        assert expected in printed


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";")
        .replace(".", ",")
        .replace(";1200", ";1.200")
        .replace(";5200", ";5.200"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "|"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace("1200.25", '"$1,200.25"')
        .replace("-1.75", "−1.75")
        .replace("5200", '"5,200"'),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        "Field survey, spring\nExported,2024\n\n" + CLEAN,
        "sep=,\n" + CLEAN,
        HEADER + ",,kg,\n" + BODY,
        CLEAN.replace("1.5", "１．５"),  # noqa: RUF001
        CLEAN.replace("\n", ",45296\n").replace("kind,45296", "kind,date"),
        HEADER + ",(cm),(g),(-)\n" + BODY,
        HEADER.replace("\n", ",\n") + BODY,
        HEADER.replace("id,", ",") + BODY,
        HEADER.replace("id,", "") + BODY,
        CLEAN + "Total,26.5,18401.5,\n",
        CLEAN + "\nSource: our own notes\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(run, content):
    assert clustered(run, content, "--classes", "kind") == clustered(
        run, CLEAN, "--classes", "kind"
    )


def test_a_workbook_gives_the_clean_result(run):
    book = openpyxl.Workbook()
    for row in [["Survey"], [], HEADER.strip().split(",")]:
        book.active.append(row)
    for *numbers, kind in (line.split(",") for line in BODY.split()):
        book.active.append([*map(float, numbers), kind])
    book.save("t.xlsx")
    assert clustered(run, None, "--classes", "kind", name="t.xlsx") == clustered(
        run, CLEAN, "--classes", "kind"
    )


@pytest.mark.parametrize("cell", ["", "NA", "?", "nan"])
@pytest.mark.parametrize(("number", "row"), [("1300.5", 1), ("1200.25", 0)])
def test_a_row_with_a_gap_gets_no_label_and_keeps_its_number(run, cell, number, row):
    report = clustered(run, CLEAN.replace(number, cell))
    assert (report["rows"], report["skipped"]) == (4, 1)
    labels = read_csv("outputs/t/labels.csv")
    assert [line["row"] for line in labels] == list("12345")
    assert [line["cluster"] == "" for line in labels] == [index == row for index in range(5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("5200", "oops"), "row 3 (line 4), column 'mass': 'oops' is not a number"),
        (CLEAN.replace("1200.25", "oops"), "row 1 (line 2), column 'mass'"),
        (CLEAN.replace("5200", "inf"), "row 3"),
        ("name,size\na,oops\nb,1\nc,2\nd,3\n", "row 1 (line 2), column 'size'"),
        (BODY.replace("1200.25", "oops"), "line 1 has 'oops' among numbers, in column 3"),
        (CLEAN.replace("5200", "5,200"), "line 4 has more than 4 cells"),
        ("a;b\n1,200;3\n1,300;4\n", "--decimal"),
        ("a\n1,5\n2,5\n3,5\n", "--decimal"),
        ("".join(f"{9000 + 7 * n},{n % 3}.5\n" for n in range(50)), "--ignore 1"),
        ("", "empty"),
        ("a,b\n", "no column"),
        ("a,b\nx,y\nz,w\n", "no column"),
        ("a,b\n1,\n,2\n3,\n,4\n", "every row has an empty cell"),
        (bytes(range(256)) * 9, "t.csv"),
        (b"PK\x03\x04 broken", "workbook cannot be read"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(run, content, message):
    Path("t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    finished = run("table", "t.csv", "-k", 2)
    assert finished.status == 1
    assert message in finished.error


@pytest.mark.parametrize(
    ("content", "arguments", "rows", "columns"),
    [
        (BODY, ["--ignore", 1], 5, ["column 2", "column 3"]),
        (CLEAN, ["--columns", "1-2"], 5, ["id", "größe"]),
        ("a;b\n1,200;3\n1,300;4\n", ["--decimal", ","], 2, ["a", "b"]),
        ("a\n1,5\n2,5\n3,5\n", ["--decimal", ","], 3, ["a"]),
        ("0,1\n0.5,2.5\n1.5,3.5\n", [], 2, ["0", "1"]),
        ("land,2020,2021\nx,5,6\ny,7,9\n", [], 2, ["2020", "2021"]),
        ("1,2\n3,4\n5,7\n", [], 3, ["column 1", "column 2"]),
        ("400,415\n3,4\n5,7\n", ["--header"], 2, ["400", "415"]),
        (
            "PassengerId,refractive index,humid\n1,1.5,2\n2,1.6,3\n",
            [],
            2,
            ["refractive index", "humid"],
        ),
        ("x\n1\n2\n9\n", [], 3, ["x"]),
        ('a,b\n"(1,200.50)",2\n"$300.00",3\n−5,9\n8,9\n', [], 4, ["a", "b"]),
        ("2020,2021,cls\n1.5,2.5,0\n3.5,4.5,1\n", ["--classes", "cls"], 2, ["2020", "2021"]),
        ("id_1,5\nid_2,6\nid_3,9\n", [], 3, ["column 2"]),
        ("id,400,415\nu,5,1\nv,6,2\n", [], 2, ["400", "415"]),
    ],
)
def test_which_rows_and_columns_are_used(run, content, arguments, rows, columns):
    report = clustered(run, content, *arguments)
    assert (report["rows"], report["columns"]) == (rows, columns)


def test_a_row_of_gaps_is_still_a_row(run):
    assert clustered(run, "a,b\n1,2\nNA,NA\n\n5,NA\n7,8\n")["skipped"] == 2


def test_an_unknown_column_is_wrong_usage(run):
    Path("t.csv").write_text(CLEAN, "utf-8")
    finished = run("table", "t.csv", "--classes", "sort")
    assert finished.status == 2
    assert "--classes has no column 'sort'" in finished.error


def test_a_constant_column_standardizes_without_nan(run):
    report = clustered(run, "a,b\n1,0.1\n2,0.1\n9,0.1\n", "--standardize")
    assert report["inertia"] == pytest.approx(0.5 / np.var([1, 2, 9]))
    assert [float(row["b"]) for row in read_csv("outputs/t/centers.csv")] == pytest.approx(
        [0.1, 0.1]
    )


def test_headers_and_classes_stay_text(run):
    clustered(
        run,
        CLEAN.replace("mass", "=A1 $\\x$").replace(",b", ",@$\\b$"),
        "--classes",
        "kind",
        "--figure",
    )
    assert "'=A1 $\\x$" in read_csv("outputs/t/centers.csv")[0]
    assert read_csv("outputs/t/confusion.csv")[0]["class"] == "'@$\\b$"
    assert read("outputs/t/figure.png").shape[1] == 1200


def test_numbered_classes_sort_as_numbers_and_unknown_ones_are_not_scored(run):
    report = clustered(run, "x,c\n1,10\n2,10\n9,2\n8,\n", "--classes", "c", "--figure")
    assert (report["rows"], report["classes"], report["confusion"]) == (
        4,
        ["2", "10"],
        [[1, 0], [0, 2]],
    )


def test_auto_and_the_count_of_outcomes(run):
    rows = np.random.default_rng(0).normal(np.eye(4).repeat(40, axis=0), 0.05)
    np.savetxt("t.txt", rows, header="a b c d")
    finished = run("table", "t.txt", "-k", "auto", "--figure")
    assert "chose k=4" in finished.err
    assert "All 3 starts gave the same outcome" in finished.out
    assert (
        "400 starts gave 7 different outcomes"
        in run("table", "t.txt", "-k", 2, "--n-init", 400, "--init", "random").out
    )


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=30))
def test_matching_is_the_best_of_all(pairs):
    classes, labels = np.transpose(pairs)
    match = match_classes(classes, labels)
    assert match.accuracy == max(
        (np.array(order)[labels] == classes).mean() for order in permutations(range(5))
    )
    assert match.confusion.tolist() == [
        [pairs.count((a, b)) for b in match.clusters] for a in sorted(set(classes))
    ]
    assert match.accuracy == pytest.approx(
        1 - np.average(match.errors, weights=match.confusion.sum(axis=1))
    )


@pytest.mark.parametrize(("classes", "labels"), [([1, 2], [1]), ([], []), ([1, np.nan], [0, 1])])
def test_matching_refuses_bad_lists(classes, labels):
    with pytest.raises(SegmentError):
        match_classes(classes, labels)


@pytest.mark.parametrize(
    ("arguments", "inertia", "accuracy", "confusion"),
    [
        ("wdbc.data --ignore 1 --classes 2", 77_943_099.878, 0.8541, [[356, 1], [82, 130]]),
        ("wdbc_kaggle_data.csv --classes diagnosis", 77_943_099.878, 0.8541, [[356, 1], [82, 130]]),
        (
            "wdbc.data --columns 3-32 --classes 2 --standardize",
            11_595.4615,
            0.9104,
            [[343, 14], [37, 175]],
        ),
        ("sonar.all-data --classes 61", 280.5340, 0.5529, [[58, 53], [40, 57]]),
        (
            "sonar_header.csv --classes label --standardize",
            10_649.4656,
            0.5240,
            [[31, 80], [19, 78]],
        ),
    ],
)
def test_the_two_class_study(run, data, arguments, inertia, accuracy, confusion):
    name, *rest = arguments.split()
    report = clustered(
        run,
        None,
        *rest,
        "--init",
        "stratified",
        "--n-init",
        1000,
        "--tol",
        0,
        name=data / "tables" / name,
    )
    assert report["inertia"] == pytest.approx(inertia, abs=5e-4)
    assert report["accuracy"] == pytest.approx(accuracy, abs=5e-5)
    assert report["confusion"] == confusion


def test_wdbc_is_never_clustered_on_its_record_numbers(run, data):
    assert "--ignore 1" in run("table", data / "tables/wdbc.data", "-k", 2).error
