"""Reading tables: units, spellings of classes, width, workbooks and damage."""

import io
import random
import zipfile
from contextlib import suppress

import numpy as np
import openpyxl
import pytest

from segment import SegmentError
from segment.notices import Listener, listening
from segment.options import TableOptions
from segment.table import sheet
from segment.table.columns import read_table

NAMES = ["length", "mass", "kind"]
VALUES = [[1.5, 12], [2.25, 14], [8.125, 51], [9.5, 55], [7.75, 49], [1.25, 11]]
ROWS = [[*row, kind] for row, kind in zip(VALUES, ["oak", "elm"] * 3, strict=True)]


@pytest.fixture
def notices():
    with listening(Listener(notice=(heard := []).append)):
        yield heard


@pytest.fixture
def read(tmp_path, notices):
    def read(content, **options):
        (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "t", TableOptions(**options))

    return read


def text(pattern, header=""):
    return header + "".join(pattern.format(*row) + "\n" for row in ROWS)


def book_of(rows, top=1, left=1, **strays):
    book = openpyxl.Workbook()
    for y, row in enumerate(rows, top):
        for x, cell in enumerate(row, left):
            book.active.cell(y, x, cell)
    for place, cell in strays.items():
        book.active[place] = cell
    return book


def saved(book):
    book.save(target := io.BytesIO())
    return target.getvalue()


def test_spellings_of_a_class_are_one_class(read, notices):
    typed = ["Oak", "oak", "oak ", "caf\u00e9", "cafe\u0301", "cafe", "a  b", "A b", "oak\0", "NA"]
    table = read("x,c\n" + "".join(f"{n},{name}\n" for n, name in enumerate(typed)), classes="c")
    assert list(table.classes) == [*["oak"] * 3, "café", "café", "cafe", "a  b", "a  b", "oak", ""]
    assert notices == ["took 'oak' and 'Oak' as one class, and likewise for 2 more"]


def test_a_column_is_found_however_its_accents_are_encoded(read):
    assert read("e\u0301ta,b\n1,2\n3,5\n", columns=["\u00c9ta"]).values.tolist() == [[1], [3]]


@pytest.mark.parametrize("has_header", [False, True])
@pytest.mark.parametrize(
    "pattern",
    [
        "{} cm,{},{}",
        "{} cm,{} kg,{}",
        "{}cm,{}g,{}",
        "{} °C, {} mg/L, {}",
        "{} furlongs,{},old red {}",
        "{} µm;{} m²;{}",
        "{} cm\t{}\t{}",
        "{}cm {}kg {}",
    ],
)
def test_a_unit_in_every_cell(read, pattern, has_header):
    separator = next(mark for mark in ",;\t " if mark in pattern)
    table = read(text(pattern, (separator.join(NAMES) + "\n") * has_header), classes="3")
    assert table.values.tolist() == VALUES
    assert table.names == (NAMES[:2] if has_header else ["column 1", "column 2"])
    assert len(set(table.classes)) == 2


@pytest.mark.parametrize(
    "content",
    [
        text("{} cm", "length\n"),
        text("{0} cm,{2},x,y", "length,a,b,c\n"),
        text("{0} cm;{2}", "length;kind\n").replace(".", ","),
        saved(book_of([["length"], *([f"{row[0]} cm"] for row in ROWS)])),
    ],
)
def test_one_column_with_a_unit(read, content):
    table = read(content)
    assert (table.names, table.values.tolist()) == (["length"], [row[:1] for row in VALUES])


def test_another_unit_is_never_taken_for_the_same(read):
    with pytest.raises(SegmentError, match=r"line 5.*'95 mm' is not a number in cm"):
        read(text("{} cm,{}", "a,b\n").replace("9.5 cm", "95 mm"))


def test_names_that_look_like_quantities_stay_names(read):
    table = read(text("{0},{1},{1}th", "400 nm,410 nm,rank\n"))
    assert (table.names, table.values.tolist()) == (["400 nm", "410 nm"], VALUES)


@pytest.mark.parametrize("separator", ", ")
def test_lines_longer_than_any_cell_may_be(read, separator):
    values = np.random.default_rng(0).normal(size=(3, 7000))
    np.savetxt(target := io.BytesIO(), values, "%.17g", separator)
    np.testing.assert_allclose(read(target.getvalue()).values, values, rtol=1e-11)


def test_numbers_behind_many_columns_of_words(read):
    assert read(text("word," * 300 + "{},{}")).values.tolist() == VALUES


@pytest.mark.parametrize(
    "place",
    [
        {"Z1048576": "x"},
        {"XFD1048576": "x"},
        {"A1048576": "x"},
        {"Z4": "check this"},
        {"Z6": 3.5},
        {"top": 500, "left": 3},
        {"top": 90_000},
    ],
)
def test_a_table_anywhere_in_a_sheet_and_among_strays(read, place):
    table = read(saved(book_of([NAMES, *ROWS], **place)))
    assert (table.names, table.values.tolist()) == (NAMES[:2], VALUES)
    assert table.is_whole.all()


def test_the_library_never_sees_the_rows_above_a_far_cell():
    data, _ = sheet._close_gaps(saved(book_of(ROWS, Z1048576="x")))
    assert openpyxl.load_workbook(io.BytesIO(data)).active["Z7"].value == "x"


@pytest.mark.parametrize("top", [1, 4, 300, 90_000])
def test_errors_name_the_row_that_the_spreadsheet_shows(read, top):
    rows = [NAMES, *ROWS[:2], [], [1, "oops", "oak"], *ROWS[2:]]
    with pytest.raises(SegmentError, match=rf"row 3 \(line {top + 4}\), column 'mass'"):
        read(saved(book_of(rows, top)))
    with pytest.raises(SegmentError, match=f"line {top} has 'oops'"):
        read(saved(book_of(rows[4:], top)))


def test_which_sheet_is_read(read, notices):
    book = book_of([["old"], [1], [2]])
    book.active.sheet_state = "hidden"
    for name, rows in {"Notes": [["Read me"]], "May": ROWS, "June": [[3], [4]]}.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.active = 1
    data = saved(book)
    assert read(data).values.tolist() == VALUES
    assert notices == ["used the sheet 'May'; --sheet chooses among 'Notes', 'May', 'June'"]
    for sheet, first in ("june", 3), ("3", 3), ("Sheet", 1):
        assert read(data, sheet=sheet).values[0, 0] == first
    with pytest.raises(SegmentError, match="no sheet 'July'"):
        read(data, sheet="July")
    with pytest.raises(SegmentError, match="is for workbooks"):
        read(text("{},{}"), sheet="1")


def test_a_stored_number_keeps_its_value_among_typed_decimal_commas(read):
    table = read(saved(book_of([["x"], [1.234], ["2,5"], ["3,5"], [4.5]])))
    assert table.values.ravel().tolist() == [1.234, 2.5, 3.5, 4.5]


def mutated(data, rng):
    data = bytearray(data)
    pieces = [*(bytes([byte]) for byte in b",;\t \n\"'.-e#%0\0\xff<>"), b"", b"9" * 400, b"1048576"]
    for _ in range(rng.randint(1, 5)):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        piece = rng.choice([rng.choice(pieces), data[other : other + 30], rng.randbytes(1)])
        data[at : at + rng.choice([0, 1, 1, 3, 40])] = piece
    return bytes(data)


def with_a_part_mutated(data, rng):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        victim = rng.choice(["xl/worksheets/sheet1.xml", rng.choice(old.namelist())])
        for name in old.namelist():
            new.writestr(name, mutated(old.read(name), rng) if name == victim else old.read(name))
    return out.getvalue()


def damaged_tables(seed):
    rng = random.Random(seed)
    texts = [
        text("{},{},{}", "length,mass,kind\n"),
        text('{} cm;"{}";{}', "Survey\n\na;b;c\n").replace(".", ",") + "Total;1;\n",
        text("{} {} {}"),
        "0,1\n2.5,3\n",
    ]
    books = [saved(book_of([NAMES, *ROWS], **strays)) for strays in ({}, {"Z9000": "x"})]
    choices = [{}, {}, {"classes": "3"}, {"header": False}, {"header": True}, {"decimal": ","}]
    while True:
        yield mutated(rng.choice(texts).encode(), rng), rng.choice(choices)
        yield (
            rng.choice([mutated, with_a_part_mutated])(rng.choice(books), rng),
            rng.choice(choices),
        )


def test_damage_gives_a_table_or_a_clear_error(read):
    tables = damaged_tables(0)
    for _ in range(400):
        content, options = next(tables)
        with suppress(SegmentError):
            assert np.isfinite(read(content, **options).values).all()
