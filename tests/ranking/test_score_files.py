import math

import pytest

from qsweep.ranking.compare import score_files
from qsweep.ranking.compare.headings import Wanted
from qsweep.ranking.compare.score_rows import ScoreRows
from qsweep_algos.errors import InputError

HEADER = "method,env,seed,score\n"
EXPECTED = [("Ré", "E-v0", 0, 1234.5), ("B", "E-v0", 1, -0.25)]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (path := tmp_path / "s.csv").write_bytes(text.encode(encoding))
        rows = ScoreRows([path], Wanted("score", {}), lambda envs: {})
        columns = zip(rows.pair, rows.seeds(rows.seed), rows.value, strict=True)
        return [(*list(rows.pairs)[pair], seed, value) for pair, seed, value in columns]

    return read


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "Ré,E-v0,0,1234.5\nB,E-v0,1,-0.25\n",
        HEADER + "Re\u0301,E-v0,0,1234.5\nB,E-v0,1,-0.25\n",
        "\ufeffMethod;Env;Seed;SCORE\r\nRé;E-v0;0;1234,5\r\nB;E-v0;1;-0,25\r\n;;;\r\n",
        "sep=;\nmethod;env;seed;score\nRé;E-v0;0,00;1.234,50\nB;E-v0;1,00;-2,5E-01",
        "method\tenv\tseed\tscore\rRé\tE-v0\t0\t1\u00a0234,5\rB\tE-v0\t1\t−0,25\r",
        HEADER + 'Ré,E-v0,0,"1234,5"\nB,E-v0,1,"-0,25"\n',
        HEADER + 'Ré,E-v0,0.0,"1,234.5"\n\n# rerun\n' + HEADER + "B,E-v0,01,-.25\n",
        'Results, May\n\n, Score , "seed",notes,env,method,\n'
        '0, 1234.5, 0,"a\nb",E-v0, Ré ,\n1,-0.25,1,,E-v0,B,\n',
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_reads_as_the_clean_one(read, text):
    assert read(text) == EXPECTED


def test_empty_cells_may_end_any_row(read):
    rows = [f"A,E,{seed},1" + "," * (seed // 10) for seed in range(99)]
    assert len(read(HEADER + "\n".join(rows))) == 99


@pytest.mark.parametrize("cell", ["", "nan", "NaN", "-inf", "#N/A", "1e999"])
def test_a_score_that_is_no_number_is_a_diverged_run(read, cell):
    assert math.isnan(read(f"{HEADER}A,E,0,{cell}\n")[0][-1])


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (",", ["1.234", "5"], [1.234, 5]),
        (";", ["1,234", "5"], [1.234, 5]),
        (";", ["1.234", "5.678"], [1.234, 5.678]),
        (";", ["1.234", "0,5"], [1234, 0.5]),
        (",", ['"1,234"', "0.5"], [1234, 0.5]),
    ],
)
def test_the_whole_column_decides_the_decimal_mark(read, separator, cells, values):
    rows = [HEADER.split()[0].split(","), *(["A", "E", str(i), c] for i, c in enumerate(cells))]
    assert [row[-1] for row in read("\n".join(map(separator.join, rows)))] == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column named env"),
        ("method,level,seed,score\n", "s.csv:1: the header has no column named env"),
        ("method,env,seed,score,Score\n", "two columns are named score"),
        (HEADER, "no scores"),
        (HEADER + "DER,E,0,1\nder,E,1,2\n", "s.csv:3: the method 'der' looks like 'DER'"),
        (HEADER + "A,E,0,1\nA,E,1,high\n", "s.csv:3: the score 'high' is not a number"),
        (HEADER + "A,E,0,1,5\n", "s.csv:2: 5 cell.s. under 4 headings"),
        (HEADER + "A,E,0\n", "s.csv:2: 3 cell.s. under 4 headings"),
        (HEADER + '"A\nB",E,0,\n\nA,E,1\n', "s.csv:5: 3 cell.s. under 4 headings"),
        ("T\n\n" + HEADER + '"A\nB",E,0,1\n\nA,E,1,x\n', "s.csv:7: the score 'x'"),
        (HEADER + "A,E,0,1\n,E,1,2\n", "s.csv:3: the method is empty"),
        (HEADER + 'A,E,0,"1,234"\nA,E,1,850\n', "'1,234' could have decimals or a group"),
        ("method;env;seed;score\nA;E;0;1.234\nA;E;1;850\n", "'1.234' could have decimals"),
        (HEADER + 'A,E,0,1.5\nA,E,1,"2,5"\n', "s.csv:3: '2,5' has another decimal mark"),
    ],
)
def test_bad_files_are_refused_with_the_line_and_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_another_encoding_is_refused_with_the_cure(read):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read(HEADER + "Ré,E,0,1\n", "cp1252")


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(score_files, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="may have up to"):
        read(HEADER + "A,E,0,1\n")


def test_names_that_differ_only_in_case_are_two_if_they_share_a_run(read):
    assert [row[0] for row in read(HEADER + "k,E,0,1\nK,E,0,2\n")] == ["k", "K"]
