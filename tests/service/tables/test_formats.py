"""Every format gives the table that CSV would, within the limits."""

import gzip
import io
import json
import zipfile
from datetime import date
from decimal import Decimal

import odf.opendocument
import odf.table
import odf.text
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlwt

from service.errors import TooLarge

NAMES = ["city", "rain", "zip", "wet", "day"]
ROWS = [["São João", 1.5, "01234", True, "2024-01-31"], ["München", None, "90210", False, "2024-02-01"]]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
COLUMNS = {name: [record[name] for record in RECORDS] for name in NAMES}
SHEET = [NAMES, *([*row[:-1], date.fromisoformat(row[-1])] for row in ROWS)]
CSV = "city,rain,zip,wet,day\nSão João,1.5,01234,true,2024-01-31\nMünchen,,90210,false,2024-02-01\n".encode()
ARFF = """% rain
@RELATION rain
@attribute city {'São João', München}
@attribute 'rain' real
@attribute zip string
@attribute wet {FALSE,TRUE}
@attribute day date "yyyy-MM-dd"
@data
"""


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def parquet(columns, **options):
    return saved(lambda file: pq.write_table(pa.table(columns), file, **options))


def xlsx(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def xls(rows):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for line, row in enumerate(rows):
        for position, value in enumerate(row):
            style = xlwt.easyxf(num_format_str="yyyy-mm-dd" if isinstance(value, date) else "General")
            sheet.write(line, position, value, style)
    return saved(book.save)


def ods(rows, repeats=1):
    book, sheet = odf.opendocument.OpenDocumentSpreadsheet(), odf.table.Table(name="data")
    for row in rows:
        element = odf.table.TableRow(numberrowsrepeated=repeats)
        for value in row:
            typed = {"valuetype": "float", "value": value} if isinstance(value, float) else {"valuetype": "string"}
            cell = odf.table.TableCell(numbercolumnsrepeated=min(repeats, 900), **typed)
            cell.addElement(odf.text.P(text="" if value is None else str(value)))
            element.addElement(cell)
        sheet.addElement(element)
    book.spreadsheet.addElement(sheet)
    return saved(book.write)


FILES = {
    "csv": CSV,
    "csv gzip": gzip.compress(CSV),
    "csv zip": zipped({"data/": "", "data/rain.csv": CSV, "__MACOSX/._rain.csv": "x"}),
    "json records": json.dumps(RECORDS, indent=1).replace("null", "NaN"),
    "json columns": json.dumps(COLUMNS).encode("utf-16"),
    "json rows": json.dumps({"columns": NAMES, "rows": ROWS}),
    "json split": json.dumps({"columns": NAMES, "index": [0, 1], "data": ROWS}),
    "json keyed": json.dumps({name: dict(enumerate(values)) for name, values in COLUMNS.items()}),
    "json wrapped": json.dumps({"count": 2, "results": RECORDS}),
    "json lists": json.dumps([NAMES, *ROWS]),
    "jsonl": "\n\n".join(json.dumps({k: v for k, v in record.items() if v is not None}) for record in RECORDS),
    "parquet": parquet(COLUMNS),
    "xlsx": xlsx(data=SHEET),
    "xlsx gzip": gzip.compress(xlsx(data=SHEET)),
    "xlsx dressed": xlsx(notes=[["Read me"]], data=[[None, "Rain"], [], *([None, *row] for row in SHEET)]),
    "xls": xls(SHEET),
    "ods": ods(SHEET),
    "arff": ARFF + "'São João', 1.5,01234,TRUE,2024-01-31 % wet\nMünchen,?,90210,FALSE,2024-02-01\n",
    "arff sparse": ARFF + "{1 1.5, 2 01234, 3 TRUE, 4 2024-01-31}\n{0 München,1 ?,2 90210,4 '2024-02-01'},{2}\n",
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_table(read, name):
    upload = read(FILES[name])
    assert (upload.names, upload.rows, upload.read_as.format) == (NAMES, ROWS, name.split()[0])
    assert upload.types == ["categorical", "numeric", "categorical", "boolean", "datetime"]


def test_json_keeps_long_integers_and_nested_values(read):
    upload = read('[{"id": 123456789012345678901, "k": 9007199254740993, "tags": ["a"], "x": Infinity}, {"x": 1}]')
    assert upload.rows[0] == ["123456789012345678901", "9007199254740993", '["a"]', None]
    assert set(upload.warnings) == {"nested_values", "stray_values"}


def test_a_typed_number_is_never_taken_for_thousands(read):
    assert read('{"x": [1.234, "2,5", "3,5"], "y": [1.234, 2, 3]}').columns == [
        [1.234, 2.5, 3.5],
        [1.234, 2, 3],
    ]
    assert read('{"x": [1.234, "NA"], "y": ["2,5", "3,5"]}').columns[0] == [1.234, None]
    assert read('{"x": [1.234, "NA", 2]}', decimal=",").columns[0] == [1.234, None, 2]


def test_parquet_types_come_down_to_ours(read):
    columns = {
        "single": pa.array([0.1], pa.float32()),
        "byte": pa.array([3], pa.uint8()),
        "huge": pa.array([2**64 - 1], pa.uint64()),
        "money": [Decimal("1.250")],
        "kind": pa.array(["a"]).dictionary_encode(),
        "moment": pa.array([1_500_000_000], pa.timestamp("ns", "Asia/Tokyo")),
        "wait": pa.array([1500], pa.duration("ms")),
        "list": [[1, 2]],
        "void": [None],
    }
    expected = [0.1, 3, str(2**64 - 1), 1.25, "a", "1970-01-01T00:00:01.500000Z", 1.5, "[1, 2]", None]
    assert read(parquet(columns)).rows == [expected]


def test_arff_declarations_are_followed(read):
    upload = read("@relation r\n@attribute k {0,1}\n@attribute n numeric\n@data\n0,01\n1,02\n")
    assert (upload.types, upload.rows) == (["categorical", "numeric"], [[0, 1], [1, 2]])


def test_a_sheet_is_chosen_or_named(read, refusal):
    book = xlsx(first=[["a", "b"], [1, 2], [3, 4], ["Total", 6]], second=[["c", "d"], [5, 6]])
    guessed = read(book)
    assert (guessed.read_as.sheet, guessed.rows) == ("first", [[1, 2], [3, 4]])
    assert "'second'" in guessed.warnings["sheet_guessed"]
    assert read(book, sheet="Second").rows == read(book, sheet="3").rows == [[5, 6]]
    assert "'second'?" in refusal(book, sheet="secnd")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('[{"a": 1},\n{"a": }]', "line 2, column 7"),
        ('{"a": 1}\n{"a": 2}\n{"a"\n', "line 4"),
        ('{"columns": ["a"], "rows": [[1], [2, 3]]}', "Row 2 has 2 values"),
        ('{"columns": ["a"], "rows": []}', "no rows"),
        ('{"a": [1], "b": [1, 2]}', "'b' has 2 values"),
        ('[{"a": 1}, 2]', "Row 2"),
        ('[{"a": "\\ud800"}]', "half of a character"),
        pytest.param("[" * 500_000, "nested too deeply", id="deeper than any Python goes"),
        (ARFF + "München,1\n", "Line 9 has 2 values"),
        (ARFF + "{7 1}\n", "Line 9 has '7'"),
        (gzip.compress(CSV)[:-9], "cut short"),
        (FILES["parquet"][:-9], "cut short"),
        (FILES["xlsx"][:-99], "cut short"),
        (FILES["xls"][:600], "damaged"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "'a.csv', 'b.csv'"),
        (b"\xfd7zXZ\0\0", "xz"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",  # an archive holds the time of its making
)
def test_a_refusal_names_its_cause(refusal, content, cause):
    assert cause in refusal(content)


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ALL1000000"] = "a", 1
    return saved(book.save)


@pytest.mark.parametrize(
    "make",
    [
        lambda: b"1\n" * 60_000,
        lambda: gzip.compress(b"1\n" * 60_000),
        lambda: zipped({"a.csv": b"1\n" * 60_000}),
        lambda: "1," * 1000 + "1",
        lambda: json.dumps([{f"k{n}": 1} for n in range(900)]),
        lambda: parquet({"a": pa.nulls(60_000, pa.int8())}),
        lambda: parquet({"a": ["x" * 1000] * 200}),
        lambda: parquet({"a": [["x" * 1000] * 200]}),
        lambda: xlsx(data=[["a"], *[["x" * 1000]] * 200]),
        far_cell,
        lambda: ods([[1.0]], repeats=1_000_000),
        lambda: "".join(f"@attribute a{n} real\n" for n in range(900)) + "@data\n" + "{}\n" * 100,
    ],
)
def test_a_small_file_cannot_unpack_past_the_limits(read, make):
    with pytest.raises(TooLarge, match="limit"):
        read(make(), max_bytes=100_000, max_columns=1000)


def test_an_option_that_the_format_has_no_use_for_is_reported(read):
    assert "sheet=" in read(CSV, sheet="Sales").warnings["option_unused"]
    assert "delimiter=" in read(xlsx(Sales=SHEET), delimiter=";").warnings["option_unused"]
    assert not read(CSV, delimiter=",", quoting="none", encoding="utf-8").warnings
    assert not read(xlsx(Sales=SHEET), sheet="Sales").warnings


@pytest.mark.parametrize("cell", ["é", "e", "\x1b[31mred"])
def test_a_control_character_may_be_the_delimiter(read, cell):
    assert read(f"a\x1fb\n1\x1f{cell}\n", delimiter="\x1f").table.data.to_pydict() == {"a": [1], "b": [cell]}


def test_a_sheet_s_exact_name_goes_before_one_that_differs_by_a_space(read):
    book = xlsx(**{"Data": [["a"], [1]], "Data ": [["a"], [2]]})
    assert [read(book, sheet=name).rows for name in ("Data", "Data ")] == [[[1]], [[2]]]


@pytest.mark.parametrize("name", ["json records", "json columns", "json rows", "jsonl"])
def test_header_rows_is_unused_in_json_that_names_its_columns(read, name):
    upload = read(FILES[name], header_rows=2)
    assert (upload.rows, upload.read_as.header_rows) == (ROWS, None)
    assert "header_rows=" in upload.warnings["option_unused"]


def test_header_rows_is_used_in_a_json_list_of_lists(read):
    upload = read(FILES["json lists"], header_rows=1)
    assert (upload.rows, upload.read_as.header_rows, upload.warnings) == (ROWS, 1, {})


@pytest.mark.parametrize(
    ("inside", "cause"),
    [(gzip.compress(CSV), "3 times"), (FILES["csv zip"], "3 times"), (FILES["csv zip"][:-9], "cut short")],
    ids=["gzip", "zip", "damaged zip"],
)
def test_three_layers_are_unpacked_and_a_fourth_is_refused(read, refusal, inside, cause):
    def packed(content):
        return gzip.compress(zipped({"inner": gzip.compress(content)}))

    assert read(packed(CSV)).rows == read(packed(FILES["xlsx"])).rows == ROWS
    assert cause in refusal(packed(inside))


def test_a_parquet_column_of_structs_is_not_called_damaged_when_it_is_to_be_images(refusal):
    message = refusal(parquet({"photo": [{"bytes": b"\x89PNG", "path": "1.png"}]}), type=["photo:image"])
    assert "'photo' holds lists or structs" in message
