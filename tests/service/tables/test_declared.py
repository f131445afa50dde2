"""What a format declares is followed, and a value means the same in every format."""

import gzip
import io
from datetime import date, datetime

import duckdb
import numpy as np
import odf.opendocument
import odf.table
import odf.text
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlwt
from sklearn.datasets import dump_svmlight_file

from algorithms.errors import Notices
from service.errors import TooLarge
from service.tables.rows import parse_value
from service.tables.table import conform
from tests.service.tables.frames import frame_rows
from tests.service.tables.test_formats import parquet, saved

RATES = [0.07, 0.123]


def workbook(rows, merges=(), formats=()):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("R&D")
    for row in rows:
        sheet.append(row)
    for cells in merges:
        sheet.merge_cells(cells)
    for column, number_format in dict(formats).items():
        for cell in sheet[column]:
            cell.number_format = number_format
    return saved(book.save)


def ods(rows):
    """Each cell is its text and its attributes, or None if a merged cell covers it."""
    book, sheet = odf.opendocument.OpenDocumentSpreadsheet(), odf.table.Table(name="data")
    for row in rows:
        sheet.addElement(element := odf.table.TableRow())
        for cell in row:
            element.addElement(odf.table.TableCell(**cell[1]) if cell else odf.table.CoveredTableCell())
            if cell and cell[0]:
                element.lastChild.addElement(odf.text.P(text=cell[0]))
    book.spreadsheet.addElement(sheet)
    return saved(book.write)


def word(text, **attributes):
    return text, {"valuetype": "string", **attributes}


def number(value, kind="float"):
    return str(value), {"valuetype": kind, "value": value}


def xls_rates():
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    sheet.write(0, 0, "rate")
    for row, rate in enumerate(RATES, 1):
        sheet.write(row, 0, rate, xlwt.easyxf(num_format_str="0.0%"))
    return saved(book.save)


PERCENTS = {
    "built in": workbook([["rate"], *zip(RATES)], formats={"A": "0%"}),
    "custom, past a margin": workbook([[None, "rate"], *([None, rate] for rate in RATES)], formats={"B": "+0.0%"}),
    "one typed as text": workbook([["rate"], [0.07], ["12.3%"]], formats={"A": "0%"}),
    "xls": xls_rates(),
    "ods": ods([[word("rate")], *([number(rate, "percentage")] for rate in RATES)]),
}


@pytest.mark.parametrize("name", PERCENTS)
def test_a_percentage_is_put_on_the_scale_that_a_model_was_trained_on(read, name):
    text = "rate\n7%\n12.3%\n"
    sheet, csv = read(PERCENTS[name]), read(text)
    assert (sheet.columns, csv.columns) == ([RATES], [[7, 12.3]])
    assert (
        frame_rows(conform(sheet.table, csv.table.rules)) == read(PERCENTS[name], like=csv.table.rules).rows == csv.rows
    )
    assert frame_rows(conform(csv.table, sheet.table.rules)) == read(text, like=sheet.table.rules).rows == sheet.rows
    assert read(PERCENTS[name], like=sheet.table.rules).rows == sheet.rows
    assert [parse_value(sheet.table.rules[0], value) for value in ("12.3%", 0.123)] == [0.123, 0.123]


def test_cells_that_are_merged_only_to_be_wider_make_no_more_columns(read):
    rows = [["Text", None, None, "Amount"], ["rent", None, None, 10], ["food", None, None, 25]]
    upload = read(workbook(rows, ["A1:C1", "A2:C2", "A3:C3"]))
    assert (upload.names, upload.rows, upload.warnings) == (["Text", "Amount"], [["rent", 10], ["food", 25]], {})


def test_a_merged_title_beside_a_date_names_no_column(read):
    rows = [["Sales", None, None, date(2024, 1, 1)], ["id", "a", "b", "c"], ["x", 1, 2, 3], ["y", 5, 6, 7]]
    assert read(workbook(rows, ["A1:C1"])).names == ["id", "a", "b", "c"]


def test_a_percent_sign_that_does_not_scale_is_no_percent_format(read):
    sheet = read(workbook([["rate"], [7]], formats={"A": '0"%"'}))
    assert frame_rows(conform(sheet.table, read("rate\n7%\n").table.rules)) == [[7]]


def test_percentages_for_a_model_of_plain_numbers_draw_a_warning(read):
    with Notices() as notices:
        conform(read("rate\n7%\n").table, read("rate\n0.07\n").table.rules)
    assert [notice.code for notice in notices] == ["read_differently"]


def test_merged_cells_are_filled_but_a_title_and_a_note_are_not(read):
    rows = [["Fish caught"], ["site", "Size", None, "grade"], [None, "min", "max"], ["north", 1, 2, "ok"]]
    rows += [[None, 3, None, "bad"], ["south", 4, 5, "ok"], [], [], ["Source: our own count"]]
    upload = read(workbook(rows, ["A1:D1", "A2:A3", "B2:C2", "D2:D3", "A4:A5", "B5:C5", "A6:A7", "A9:D9"]))
    assert upload.names == ["site", "Size min", "Size max", "grade"]
    assert upload.rows == [["north", 1, 2, "ok"], ["north", 3, 3, "bad"], ["south", 4, 5, "ok"]]


def test_a_merged_name_covers_only_its_own_columns(read):
    rows = [[None, "Size"], ["site", "min", "max", "max"], ["a", 1, 2, 3]]
    assert read(workbook(rows, ["B1:C1"])).names == ["site", "Size min", "Size max", "max"]


def test_merged_names_above_distinct_ones_are_a_title(read):
    upload = read(
        workbook([["Where", None, "Size"], ["land", "site", "low", "high"], ["a", "b", 1, 2]], ["A1:B1", "C1:D1"])
    )
    assert (upload.names, list(upload.warnings)) == (["land", "site", "low", "high"], ["title_skipped"])


def test_merged_cells_are_filled_in_ods_and_xls(read):
    rows = [[word("site"), word("n")], [word("north", numberrowsspanned=2), number(1)], [None, number(2)]]
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for place, value in {(0, 0): "site", (0, 1): "n", (1, 1): 1, (2, 1): 2}.items():
        sheet.write(*place, value)
    sheet.write_merge(1, 2, 0, 0, "north")
    assert read(ods(rows)).rows == read(saved(book.save)).rows == [["north", 1], ["north", 2]]


@pytest.mark.parametrize(
    "content",
    [
        workbook([["x", "twice"], [1, "=A2*2"], [2, 4]]),
        ods([[word("x"), word("twice")], [number(1), ("", {"formula": "of:=[.A2]*2"})], [number(2), number(4)]]),
    ],
    ids=["xlsx", "ods"],
)
def test_a_formula_that_was_never_calculated_is_named(read, content):
    upload = read(content)
    assert upload.rows == [[1, None], [2, 4]]
    assert "row 2, column 2" in upload.warnings["formulas_without_values"]


@pytest.mark.parametrize(
    ("pattern", "cell", "value"),
    [
        ('"yy-MM-dd"', "24-02-01", "2024-02-01"),
        ("yyyy-dd-MM", "2024-01-02", "2024-02-01"),
        ("dd/MM/yyyy", "01/02/2024", "2024-02-01"),
        ("yyyy", "2024", "2024-01-01"),
        ("\"MMM d ''yy 'at' h:mm a\"", "Feb 1 '24 at 6:30 PM", "2024-02-01T18:30:00Z"),
        ("", "2024-02-01T18:30:00", "2024-02-01T18:30:00Z"),
    ],
)
def test_an_arff_date_follows_its_pattern_in_the_file_and_in_later_rows(read, pattern, cell, value):
    upload = read(f'@relation r\n@attribute d date {pattern}\n@data\n"{cell}"\n')
    assert (upload.rows, upload.warnings) == ([[value]], {})
    assert parse_value(upload.table.rules[0], cell) == pd.Timestamp(value).timestamp()
    assert read(f"d\tn\n{cell}\t1\n", like=upload.table.rules, header=True).rows == [[value, 1]]


def test_an_arff_string_stays_a_string(read):
    assert read("@relation r\n@attribute s string\n@data\n1.10\n1.1\n").columns == [["1.10", "1.1"]]


def test_parquet_from_duckdb_is_read(read, tmp_path):
    rows = (
        "select 'name ' || i s, [timestamp_ns '2024-01-31 18:30:00.000000001'] t, '\\xFF'::blob b from range(300) r(i)"
    )
    duckdb.sql(f"copy ({rows}) to '{tmp_path / 'table'}' (format parquet, parquet_version v2)")
    assert "DELTA" in str(duckdb.sql(f"select encodings from parquet_metadata('{tmp_path / 'table'}')").fetchall())
    upload = read((tmp_path / "table").read_bytes())
    assert upload.rows[299] == ["name 299", '["2024-01-31 18:30:00"]']
    assert "'b'" in upload.warnings["binary_columns"]


def test_delta_encoded_strings_are_read_within_the_limit(read):
    options = {"use_dictionary": False, "column_encoding": {"s": "DELTA_BYTE_ARRAY"}}
    assert read(parquet({"s": ["ab", "ac"]}, **options)).columns == [["ab", "ac"]]
    with pytest.raises(TooLarge):
        read(parquet({"s": ["x" * 1000] * 200}, **options), max_bytes=100_000)


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ("2024-01-25 08:00:00.000", "9999-12-31 23:59:59.997"),
        ("2024-01-25 08:00:00.0000000", "9999-12-31 23:59:59.9999999"),
        ("25/01/2024 08:00:00.000", "31/12/9999 23:59:59.997"),
    ],
)
def test_a_databases_last_instant_is_a_date(read, first, last):
    assert read(f"until,n\n{first},1\n{last},2\n").columns[0] == ["2024-01-25T08:00:00Z", "9999-12-31T23:59:59Z"]


@pytest.mark.parametrize("kind", ["datetime", "categorical"])
def test_so_is_a_parquet_files_last_instant(read, kind):
    last = pa.array([datetime.fromisoformat("9999-12-31T23:59:59.999999")], pa.timestamp("us"))
    assert read(parquet({"until": last}), type=[f"until:{kind}"]).columns == [["9999-12-31T23:59:59Z"]]


def test_far_int96_dates_are_kept(read):
    far = pa.array([datetime.fromisoformat(day) for day in ("9999-12-31", "1600-01-01")], pa.timestamp("us"))
    content = parquet({"until": far}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(content).columns == [["9999-12-31", "1600-01-01"]]


def test_bytes_are_left_out_unless_they_are_text(read, refusal):
    upload = read(parquet({"old": [b"word"], "shape": [b"\x01\x01\x00"], "picture": [{"bytes": b"\x89PNG"}]}))
    assert upload.rows == [["word"]]
    assert "'shape', 'picture'" in upload.warnings["binary_columns"]
    assert "bytes" in refusal(parquet({"shape": [b"\xff"]}))


SURVEY = pd.DataFrame({"SEX": [1, 2], "AGE": [30.5, 99], "DAY": [date(2024, 1, 31), None], "ZIP": ["01234", ""]})
LABELS = {"SEX": {1: "male", 2: "female"}, "AGE": {99: "refused"}}


@pytest.fixture
def written(tmp_path):
    def written(writer, frame=SURVEY, **options):
        getattr(pyreadstat, f"write_{writer}")(frame, tmp_path / "file", **options)
        return (tmp_path / "file").read_bytes()

    return written


@pytest.mark.parametrize(
    ("kind", "writer", "options"),
    [
        ("sav", "sav", {}),
        ("sav", "sav", {"compress": True}),
        ("por", "por", {}),
        ("dta", "dta", {}),
        ("dta", "dta", {"version": 10}),
        ("xpt", "xport", {}),
        ("xpt", "xport", {"file_format_version": 5}),
    ],
)
def test_a_statistical_packages_file_is_read_within_the_limits(read, refusal, written, kind, writer, options):
    content = written(writer, **options)
    upload = read(content)
    assert (upload.read_as.format, upload.names) == (kind, list(SURVEY))
    assert upload.rows == [[1, 30.5, "2024-01-31", "01234"], [2, 99, None, None]]
    assert "cut short" in refusal(content[:200])
    with pytest.raises(TooLarge):
        read(written(writer, pd.DataFrame({"X": np.ones(20_000)}), **options), max_bytes=100_000)


@pytest.mark.parametrize("writer", ["sav", "dta"])
def test_value_labels_replace_codes_where_every_value_has_one(read, written, writer):
    content = written(writer, variable_value_labels=LABELS)
    upload = read(content)
    assert upload.columns[:2] == [["male", "female"], [30.5, 99]]
    assert "99 has 'refused'" in upload.warnings["labels_unused"]
    assert read(content, type=["SEX:numeric", "AGE:categorical"]).columns[:2] == [[1, 2], ["30.5", "refused"]]
    assert (read(content, missing=["99"]).columns[1], read(content, missing=["99"]).warnings) == ([30.5, None], {})
    assert read(content, like=upload.table.rules).rows == upload.rows


def test_value_labels_are_words_even_if_they_look_like_numbers(read, written):
    content = written(
        "sav", pd.DataFrame({"KIDS": [1.0, 2, 3]}), variable_value_labels={"KIDS": {1: "None", 2: "1", 3: "2"}}
    )
    upload = read(content)
    assert upload.columns == read(content, like=upload.table.rules).columns == [["None", "1", "2"]]


def test_declared_missing_values_and_single_precision_are_followed(read, written):
    assert read(written("sav", missing_ranges={"AGE": [99]})).columns[1] == [30.5, None]
    single = pd.DataFrame({"x": np.array([0.1], np.float32)})
    assert read(saved(lambda file: single.to_stata(file, write_index=False))).rows == [[0.1]]


@pytest.mark.parametrize("period", ["tm", "tq", "th"])
def test_the_periods_of_stata_are_dates(read, period):
    frame = pd.DataFrame({"when": pd.to_datetime(["1959-07-01", "2024-01-01", None])})
    content = saved(lambda file: frame.to_stata(file, convert_dates={"when": period}, write_index=False))
    assert read(content).columns == [["1959-07-01", "2024-01-01", None]]


@pytest.mark.parametrize("start", [b"X\n\0\0\0\3\0\4", b"RDX3\nX\n\0\0\0\3"])
def test_a_file_of_r_is_refused_with_the_remedy(refusal, start):
    assert "write.csv" in refusal(gzip.compress(start + bytes(50)))


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_is_read_as_scikit_learn_writes_it(read, zero_based):
    x, file = np.array([[0.5, 0, 1e-9], [0, 0, 0], [0, 0, -2]]), io.BytesIO()
    dump_svmlight_file(x, [1, -1, 1], file, zero_based=zero_based, comment="made, for a test", query_id=[7, 7, 8])
    upload = read(file.getvalue())
    assert upload.names == ["label", "qid", *(f"f{index + (not zero_based)}" for index in range(3))]
    assert upload.rows == np.column_stack([[1, -1, 1], [7, 7, 8], x]).tolist()


def test_libsvm_rows_have_the_columns_of_an_earlier_file_and_faults_are_named(read, refusal):
    assert read("1 2:0.5\n", like=read("1 1:1 3:2\n").table.rules).rows == [[1, 0, 0.5, 0]]
    assert read("1,2 1:1\n3 1:2\n").columns[0] == ["1,2", "3"]
    assert read("1 10:30 17:15\n2 11:00 16:45\n").read_as.format == "csv"
    assert "Line 31" in refusal("1 1:1\n" * 30 + "1 1:x\n")
    assert "Line 1" in refusal("1 1:1 1:2\n")
    with pytest.raises(TooLarge):
        read("1 999999999:1\n")
