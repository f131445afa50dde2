"""Encodings, dialects and layouts of delimited text."""

import pytest

from algorithms.errors import Notices
from service.tables.decoding import to_utf8

CITIES = [["São João", 1.5], ["München", 2.25]]
CLEAN = "city,rain\nSão João,1.5\nMünchen,2.25\n"


@pytest.mark.parametrize(
    ("content", "warnings"),
    [
        (CLEAN, []),
        (CLEAN.encode("utf-8-sig"), []),
        (CLEAN.encode("utf-32"), []),
        (CLEAN.encode("utf-16-be"), []),
        (CLEAN.replace(",", "\t").encode("utf-16"), []),
        (CLEAN.replace("ã", "a\u0303").replace(" ", "\xa0"), []),
        (CLEAN.replace("\n", "\r"), []),
        (CLEAN.replace("\n", "\r\r\n"), []),
        (CLEAN.replace("\n", ",,\n") + ",,,\n,,,\n", []),
        (CLEAN.replace("5\n", "5,\n"), []),
        (CLEAN.replace("rain", "rain,"), []),
        (CLEAN.replace(",", " , ") + "   \n\x1a", []),
        (CLEAN + "(2 rows)\n", ["lines_skipped"]),
        (CLEAN + "\nSource: the weather office\n", ["lines_skipped"]),
        (CLEAN + ",\nSource: the weather office,\n", ["lines_skipped"]),
        (CLEAN + "Total,3.75\n", ["totals_row"]),
        (CLEAN.replace("1.5\n", "1.5\n,\n"), ["empty_rows"]),
        (CLEAN.replace("1.5\n", "1.5\n# checked\n"), ["lines_skipped"]),
        (CLEAN.replace("1.5\n", "1.5\ncity,rain\n"), ["lines_skipped"]),
        (CLEAN.replace("rain\n", "rain\n,mm\n"), ["units_row"]),
        (CLEAN.replace("rain\n", "rain\n-,(inches)\n"), ["units_row"]),
        ("# " + CLEAN, []),
        ("Rainfall report\n\n" + CLEAN, ["title_skipped"]),
        ("Rainfall\n" + CLEAN, ["title_skipped"]),
        ("Rainfall,\n,\n" + CLEAN, ["title_skipped"]),
        ("Rainfall, by city\n\n" + CLEAN, ["title_skipped"]),
        ("Exported,2024-01-31\nBy,me\n\n" + CLEAN, ["title_skipped"]),
        ("# Exported: today, 9:00\n# Source: me\n" + CLEAN, ["title_skipped"]),
        (",Measured\n" + CLEAN, ["title_skipped"]),
        ("```csv\n" + CLEAN + "```\n", ["title_skipped", "lines_skipped"]),
        ("sep=:\n" + CLEAN.replace(",", ":"), []),
        ("city;rain\r\nSão João;1,5\r\nMünchen;2,25\r\n".encode("cp1252"), ["encoding_guessed"]),
        ('city,rain\nSão João,"1,5"\nMünchen,"2,25"', []),
        ('"city", "rain"\n"São João", "1.5" \n"München", "2.25"', []),
        ("'city','rain'\n'São João',1.5\n'München',2.25", []),
        ('city rain\n"São João" 1.5\nMünchen   2.25\n', []),
        ("city       rain\n--------   ----\nSão João   1.5\nMünchen    2.25\n", []),
        ("| city | rain |\n|---|---:|\n| São João | 1.5 |\n| München | 2.25 |\n", []),
        (",,\n,city,rain\n,São João,1.5\n,München,2.25\n", []),
    ],
)
def test_the_same_table_however_it_was_saved(read, content, warnings):
    upload = read(content)
    assert (upload.names, upload.rows, list(upload.warnings)) == (["city", "rain"], CITIES, warnings)


@pytest.mark.parametrize(
    ("content", "names", "first"),
    [
        ("1,2\n3,4\n", ["c1", "c2"], [1, 2]),
        ("1,5;2,5\n3,5;4,5\n", ["c1", "c2"], [1.5, 2.5]),
        ("1,5 2,5\n3,5 4,5\n", ["c1", "c2"], [1.5, 2.5]),
        ("1,2,a|b\n3,4,c|d\n", ["c1", "c2", "c3"], [1, 2, "a|b"]),
        ("?,red\n2,blue\n3,red\n", ["c1", "c2"], [None, "red"]),
        ("sunny,no\nrainy,yes\nsunny,yes\n", ["c1", "c2"], ["sunny", "no"]),
        ("sky,play\nrainy,yes\nsunny,yes\n", ["sky", "play"], ["rainy", "yes"]),
        ("#ff0000,1\n#00ff00,2\n", ["c1", "c2"], ["#ff0000", 1]),
        ("#,name\n1,Ann\n2,Bo\n", ["#", "name"], [1, "Ann"]),
        ("# of rooms,% built\n1,2\n", ["# of rooms", "% built"], [1, 2]),
        (",a,b\n0,1,2\n1,3,4\n", ["c1", "a", "b"], [0, 1, 2]),
        (",a\nx,1\ny,3\n", ["c1", "a"], ["x", 1]),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n', ["c1", "a", "b"], [1, 5, 6]),
        ("a,a,a_2,a\n1,2,3,4\n", ["a", "a_3", "a_2", "a_4"], [1, 2, 3, 4]),
        ("land,2019,2020\nPeru,1.5,3\nChad,2,4\n", ["land", "2019", "2020"], ["Peru", 1.5, 3]),
        ("0,1,2\n0.5,0.1,0.2\n", ["0", "1", "2"], [0.5, 0.1, 0.2]),
        ("0,1,2\n3,4,5\n", ["c1", "c2", "c3"], [0, 1, 2]),
        ("who,1,2,3\nAnn,5,6,1\nBo,7,2,3\n", ["who", "1", "2", "3"], ["Ann", 5, 6, 1]),
        ("T,F\n1,2\n", ["T", "F"], [1, 2]),
        ("[a],[b]\n1,2\n", ["[a]", "[b]"], [1, 2]),
        ("rain\n1,5\n2,25\n", ["rain"], [1.5]),
        ("name\nSmith, Jo\nDoe, Al\n", ["name"], ["Smith, Jo"]),
        ("full name\nJo Smith\nAl Doe\n", ["full name"], ["Jo Smith"]),
        ("address\n12 Main St\n5 Oak Ave\n", ["address"], ["12 Main St"]),
        ("start date\n1 Jan 2024\n2 Jan 2024\n", ["start date"], ["2024-01-01"]),
        ("x y\n1 234\n5 678\n", ["x", "y"], [1, 234]),
        ("5\n6\n", ["c1"], [5]),
        ("word,n\nthe,9\nof,7\ntotal,2\n", ["word", "n"], ["the", 9]),
    ],
)
def test_where_the_table_starts(read, content, names, first):
    upload = read(content)
    assert (upload.names, upload.rows[0]) == (names, first)
    assert len(upload.rows) == content.count("\n") - upload.read_as.header


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ('n,t\n1,"a, ""b""\r\nc"\n2,d\n', ['a, "b"\nc', "d"]),
        ('n,t\n1,"a, \\"b\\""\n2,d\n', ['a, "b"', "d"]),
        ('n,t\n1,5" nail\n2,"a,b"\n', ['5" nail', "a,b"]),
        ("n,t\n1,C:\\dir\\\n2,it's\n", ["C:\\dir\\", "it's"]),
        ('n\tt\n1\t"open\n2\tshut"\n', ['"open', 'shut"']),
        ('n\tt\n1\t"two\nlines"\n2\tx\n', ["two\nlines", "x"]),
        ('n,t\n1,"open\n2,b\n', ['"open', "b"]),
    ],
)
def test_a_quote_never_swallows_a_row(read, content, cells):
    assert read(content).columns[1] == cells


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n1,2\n3,4,5\n", "Line 3 has 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "Line 2 has 3 cells"),
        ("a,b\nx,y,z\np,q,r\n", "Line 2 has 3 cells"),
        ("a,b\n1\n2\n3\n", "Line 2 has 1 cell"),
        ("a,b\n" + "1,2\n" * 500 + "3", "Line 502 has 1 cell"),
        ('Title\n\na,b\n1,"x\ny"\n\n3,4,5\n6,7\n', "Line 7 has 3 cells"),
        ("a b\n1 2\n3 4\n5 6 7\n8 9\n", "Line 4 has 3 cells"),
        ('a,b\n1,"x,y"\n2,"z\n3,w\n', "quote on line 3"),
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("<!DOCTYPE html>\n<html>", "web page"),
        (b"%PDF-1.7\n1 0 obj", "not text"),
        (b"\x89HDF\r\n\x1a\n\0\0\0\0\0\x08\x08\0\x04\x01\x02", "not text"),
    ],
)
def test_a_refusal_names_its_cause(refusal, content, cause):
    assert cause in refusal(content)


@pytest.mark.parametrize("cell", ["?", "£5", "°C", "a–b", "ÄÖÜ", "1.234,5 €/m²", "$$$"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_a_short_file_of_symbols_keeps_them_and_reports_its_encoding(cell, encoding):
    text = f"id,value\n1,{cell}\n2,{cell}\n"
    is_utf8 = text.encode(encoding).endswith(text.encode())
    with Notices() as notices:
        assert to_utf8(text.encode(encoding), None) == (text.encode(), "utf-8" if is_utf8 else encoding)
    assert bool(notices) == (encoding == "cp1252" and not is_utf8)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_whole_file_decides_its_encoding(encoding):
    text = "a,b\n" + "1,x\n" * 300_000 + "2,café\n"
    with Notices():
        assert to_utf8(text.encode(encoding), None) == (text.encode(), encoding)


def test_a_stray_byte_is_warned_of_and_found_once_the_encoding_is_named(read, refusal):
    content = "a\né\nü\n".encode() + b"\xff\n"
    assert "encoding_guessed" in read(content).warnings
    assert "Line 4 of the file is not utf-8" in refusal(content, encoding="utf-8")


def test_each_guess_is_reported_and_can_be_overridden(read):
    content = "junk\nгород;1,5\nсело;2\n".encode("cp1251")
    upload = read(content, encoding="Windows-1251", skip_rows=1)
    assert upload.rows == [["город", 1.5], ["село", 2]]
    assert upload.read_as.model_dump(exclude_none=True) == {
        "format": "csv",
        "encoding": "cp1251",
        "delimiter": ";",
        "quoting": "double",
        "decimal": ",",
        "header": False,
        "header_rows": 0,
        "skip_rows": 1,
    }
    assert read("1,2\n3,4\n", header=True).names == ["1", "2"]
    assert read("a,b\nc,d\n", header=False).rows == [["a", "b"], ["c", "d"]]
    assert read("a b\nc d\n", delimiter="whitespace").rows == [["c", "d"]]
    assert read("a,b\nc,d\n", delimiter="none").rows == [["c,d"]]
    assert read('a\n"b"\n', quoting="none").rows == [['"b"']]


@pytest.mark.parametrize("options", [{"encoding": "base64"}, {"encoding": "nope"}, {"delimiter": "ab"}])
def test_a_wrong_option_is_named(refusal, options):
    assert repr(*options.values()) in refusal("a,b\n1,2\n", **options)


def test_a_blank_line_in_a_lone_column_is_not_lost_in_silence(read):
    upload = read("x\n1\n\n2\n\n")
    assert upload.rows == [[1], [2]]
    assert upload.warnings["empty_rows"].endswith("line 3.")


@pytest.mark.parametrize("delimiter", ["§", "│"])
def test_a_separator_line_may_name_a_character_beyond_ascii(read, delimiter):
    upload = read(f"sep={delimiter}\n" + CLEAN.replace(",", delimiter))
    assert (upload.read_as.delimiter, upload.rows, upload.warnings) == (delimiter, CITIES, {})
