import csv
import gzip
import io
import os
import zipfile

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nvhcf.data.dataset import read_dataset
from nvhcf.data.files import delimited, limits
from nvhcf.data.files.tables import read_table
from nvhcf.data.settings import DataSettings
from nvhcf.errors import DataWarning, InputError
from nvhcf.settings import Settings

seeded = settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))

EVENTS = [
    ["customer_id", "product_id", "event", "rating", "timestamp"],
    ["Zoë", "007", "view", 4.5, "2024-01-15 10:00:00"],
    ["NA", "7", "purchase", 5, "2024-02-03 11:00:00"],
    ["Zoë", "12", "cart", 2.5, "2024-03-20 12:30:00"],
    ["u3", "12", "purchase", 4, "2024-03-21 12:30:00"],
    ["u4", "A;1", "view", "", "2024-03-22 12:30:00"],
]
USERS = [
    ["customer_id", "segment", "spend"],
    ["Zoë", "north", 12.5],
    ["NA", "south", 30],
    ["u3", "north", 7.25],
    ["u4", "south", ""],
]
ITEMS = [
    ["product_id", "title", "tags", "price"],
    ["007", 'Red wool hat, 7" brim', "warm|red", 9.99],
    ["7", "Crème wool scarf; long", "warm|pale", 20],
    ["12", "Red cotton shirt", "red|light", 35.5],
    ["A;1", "Crème cotton hat", "pale|light", 12],
]

styles = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "case": st.sampled_from([str, str.upper, str.title]),
        "habits": st.sets(
            st.sampled_from(
                ["quoted", "title", "gaps", "trailing", "spaces", "commas", "gzip", "unended", "reversed", "shuffled"]
            )
        ),
    }
)


def save(path, rows, separator=",", encoding="utf-8", newline="\n", case=str, habits=()):
    header, *body = rows
    mark = "," if "commas" in habits else "."
    body = [[str(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row] for row in body]
    rows = [[case(name) for name in header], *(body[::-1] if "shuffled" in habits else body)]
    rows = [row[:: -1 if "reversed" in habits else 1] + [""] * ("trailing" in habits) for row in rows]

    def cell(value):
        text = str(value)
        if "quoted" in habits or separator in text or '"' in text:
            text = '"' + text.replace('"', '""') + '"'
        return f" {text} " if "spaces" in habits else text

    lines = [separator.join(map(cell, row)) for row in rows]
    if "gaps" in habits:
        lines = [*lines[:2], "", *lines[2:], separator * (len(header) - 1), "  "]
    text = newline.join(["Shop export", ""] * ("title" in habits) + lines) + newline * ("unended" not in habits)
    path.write_bytes(gzip.compress(text.encode(encoding)) if "gzip" in habits else text.encode(encoding))
    return path


def content(dataset):
    feedback, schema = dataset.feedback, dataset.schema
    sides = (dataset.user_rows, schema.user_encoder), (dataset.item_rows, schema.item_encoder)
    return (
        [repr(column.tolist()) for column in (feedback.indptr, feedback.item, feedback.strength, feedback.time)],
        [rows.ids.to_list() for rows, _ in sides],
        [rows.matrix.toarray().tolist() for rows, _ in sides],
        [[label.lower() for label in encoder.labels()] for _, encoder in sides],
    )


@pytest.fixture
def clean(tmp_path):
    return [save(tmp_path / f"clean{number}.csv", rows) for number, rows in enumerate((EVENTS, USERS, ITEMS))]


@pytest.fixture
def file(tmp_path):
    def write(text, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@seeded
@given(st.tuples(styles, styles, styles))
def test_files_as_people_save_them_give_the_clean_result(tmp_path, clean, three_styles):
    tables = zip("eui", (EVENTS, USERS, ITEMS), three_styles, strict=True)
    saved = [save(tmp_path / name, rows, **style) for name, rows, style in tables]
    assert content(read_dataset(*saved)) == content(read_dataset(*clean))


@seeded
@given(
    st.lists(st.tuples(*[st.text('ab7 ,;"\né', min_size=1).map(lambda text: f"x{text}y")] * 2), min_size=1),
    st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_comes_back(file, texts, separator):
    rows = [(str(number), *row) for number, row in enumerate(texts)]
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows([("id", "first", "second"), *rows])
    assert read_table(file(stream.getvalue())).rows() == rows


@seeded
@given(st.binary(max_size=60) | st.text('ui_d,;\t"\n\r1:{[', max_size=60).map(lambda text: f"user,item\n{text}"))
@pytest.mark.filterwarnings("ignore::nvhcf.errors.DataWarning")
def test_any_bytes_give_events_or_a_message_naming_the_file(file, data):
    try:
        outcome = read_dataset(file(data)).report.tables[0].name
    except InputError as error:
        outcome = str(error)
    assert "table.csv" in outcome


@pytest.mark.parametrize("format_", ["parquet", "ndjson", "json", "excel"])
def test_other_formats_match_csv(tmp_path, clean, format_):
    for path in clean:
        frame = pl.read_csv(path, schema_overrides={"product_id": pl.String})
        getattr(frame, f"write_{format_}")(path.with_suffix(".xlsx"))  # the bytes decide, not the name
    assert content(read_dataset(*(path.with_suffix(".xlsx") for path in clean))) == content(read_dataset(*clean))


def test_a_workbook_is_searched_for_its_table_and_all_its_parts(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Exported in May"])
        for name, user in (("May", 17), ("June", 123456789012345)):
            sheet = book.add_worksheet(name)
            sheet.write_row(2, 1, ["User", "Item"])
            sheet.write_row(3, 1, [user, "007"])
    dataset = read_dataset(tmp_path / "log.xlsx")
    assert (dataset.users.series.to_list(), dataset.items.series.to_list()) == ([17, 123456789012345], ["007"])
    assert "left out the sheet 'Notes'" in str(dataset.report)


def test_a_hidden_sheet_is_left_out(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        for name in ("Old", "New"):
            book.add_worksheet(name).write_column(0, 0, ["user", name])
            book.get_worksheet_by_name(name).write_column(0, 1, ["item", "hat"])
        book.get_worksheet_by_name("New").activate()
        book.get_worksheet_by_name("Old").hide()
    dataset = read_dataset(tmp_path / "log.xlsx")
    assert dataset.users.series.to_list() == ["New"]
    assert "left out the hidden sheet 'Old'" in dataset.report.summary()


def test_a_long_id_in_a_workbook_must_be_text(tmp_path):
    def workbook(user):
        with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["user", "item", "timestamp"])
            sheet.write_row(1, 0, [user, 7, 1_700_000_000 * 10**9])
        return tmp_path / "log.xlsx"

    dataset = read_dataset(workbook("123456789012345678"))
    assert (dataset.users.series.to_list(), dataset.events.time.tolist()) == ([123456789012345678], [1.7e9])
    with pytest.raises(InputError, match="a spreadsheet has rounded"):
        read_dataset(workbook(123456789012345678))


def test_a_null_partition_is_an_empty_cell(tmp_path):
    frame = pl.DataFrame({"sku": [1, 2], "brand": ["a/b", None]})
    frame.write_parquet(tmp_path / "items", partition_by="brand")
    for path in tmp_path.rglob("*.parquet"):  # as Spark writes them, without the column
        pl.read_parquet(path.read_bytes()).drop("brand").write_parquet(path)
    assert read_table(tmp_path / "items").sort("sku").equals(frame)


def test_parts_in_a_folder_a_glob_or_a_list(tmp_path, file):
    parts = [file("user,item\n1,7\n", "a[1]/event=view/x.csv"), file("ITEM;User\n007;2\n", "a[1]/event=return/x.csv")]
    file("", "a[1]/_SUCCESS")
    folder = read_dataset(tmp_path / "a[1]")
    assert (folder.items.series.to_list(), folder.feedback.strength.tolist()) == (["007", "7"], [1, 0])
    assert len(read_table(tmp_path / "*/*/*.csv")) == len(read_table(parts)) == 2
    file("sku,price\n1,2\n", "a[1]/items.csv")
    with pytest.raises(InputError, match=r"items\.csv has the columns 'sku', 'price'"):
        read_table(tmp_path / "a[1]")


@pytest.mark.parametrize("first_line", ["", "u::i::r\n", "who::what::stars\n"])
def test_names_for_a_file_without_a_header(file, first_line):
    assert read_table(file(f"{first_line}1::A: B|C::5\n2::D::4\n"), ["u", "i", "r"]).to_dicts() == [
        {"u": "1", "i": "A: B|C", "r": "5"},
        {"u": "2", "i": "D", "r": "4"},
    ]


def test_data_that_looks_like_a_header_is_kept_when_names_are_given(file):
    path = file("ann,film,view\nbob,book,view\n")
    assert len(read_dataset(path, settings=DataSettings(event_header=("user", "item", "event"))).events) == 2


@pytest.mark.parametrize("title", ["", "Export, May; all\n"])
def test_marks_inside_fields_do_not_pass_for_the_separator(file, title):
    rows = "".join(f"{number}|0.1;0.2;0.3;0.4;0.5|a, b, c, d\x00\n" for number in range(60))
    assert read_dataset(file(f"{title}user|vector|item\n{rows}")).items.series.to_list() == ["a, b, c, d\x00"]


def test_stray_quotes_are_text(file):
    names = ['"Weird Al" Y', "Royce 5'9\"", '"Unclosed', "plain", 'The "K"']
    lines = "".join(f"{number}\t{name}\tx\n" for number, name in enumerate(names))
    assert read_table(file(f"id\tname\turl\n{lines}"))["name"].to_list() == names


@pytest.mark.parametrize("late_id", ["007", "+7", "-0", "seven", "7.5", "99999999999999999999"])
def test_an_odd_id_after_a_megabyte_of_integers_keeps_its_spelling(file, late_id):
    dataset = read_dataset(file("user,item\n" + "123456789,7\n" * 100_000 + f"1,{late_id}\n"))
    assert set(dataset.items.series) == {"7", late_id}


def test_lines_that_are_not_data_are_left_out_and_reported(file):
    dataset = read_dataset(file("sep=,\n,user,item,plays\n0,a,x,2\n,user,item,plays\n1,b,x,3\n2,Total,,5\n"))
    assert dataset.users.series.to_list() == ["a", "b"]
    assert all(note in str(dataset.report) for note in ("title line", "index", "repeat of the header", "totals"))
    assert read_table(file("name,price\nBran,2\nTotal,3\n"))["name"].to_list() == ["Bran", "Total"]


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8-sig", "UTF-16-LE"])
def test_another_encoding_can_be_named(file, encoding):
    path = file(("user,item\n" + "Юля,щи\n").encode(encoding))
    assert read_dataset(path, settings=DataSettings(encoding=encoding)).users.series.to_list() == ["Юля"]
    with pytest.raises(InputError, match=r"cannot be read as utf-9.*--encoding"):
        read_dataset(path, settings=DataSettings(encoding="utf-9"))


def test_files_joined_end_to_end_may_each_have_a_byte_order_mark(file):
    path = file("user,item\n1,2\n".encode("utf-8-sig") + "user,item\n3,4\n".encode("utf-8-sig"))
    assert read_table(path).rows() == [("1", "2"), ("3", "4")]


def test_quotes_around_simple_fields_and_empty_last_lines_need_no_general_parser(file, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_IRREGULAR_BYTES", 0)
    path = file('"Export of\nMay"\n"user","item"\n" a ",="007"\n"b ""c""",12" vinyl\n"",x\n\n\n')
    assert read_table(path).rows() == [(" a ", "007"), ('b "c"', '12" vinyl'), (None, "x")]
    with pytest.raises(InputError, match="limit for such a file is 0 bytes"):
        read_table(file('user,item\n"a,b",c\n'))


@seeded
@given(st.lists(st.tuples(*[st.text('a7 ,"=\n', max_size=4)] * 2), min_size=1, max_size=3))
def test_the_quick_parser_agrees_with_the_general_one(file, rows):
    path = file("id,first,second\n" + "".join(f'1,"{first}",{second}\n' for first, second in rows))

    def outcome():
        try:
            return read_table(path).rows()
        except InputError as error:
            return str(error)

    quick = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_read_plain", lambda *_: None)
        assert quick == outcome()


@pytest.mark.parametrize("word", ["NULL", "\\N"])
def test_a_word_for_nothing_among_integer_ids_is_no_id(file, word):
    with pytest.warns(DataWarning, match="1 row without a user"):
        assert read_dataset(file(f"user,item\n{word},1\n5,2\n")).users.series.to_list() == [5]
    with pytest.warns(DataWarning, match="as no user|1 row without"):
        assert read_dataset(file(f"user,item\n{word},1\nann,2\n")).users.series.to_list() == ["ann"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,n\n" + "1,2,3\n" * 999 + "1,2,3,4\n", "Line 1,001 has 4 fields where 3"),
        ("user,item,n\n" + "1,2,3\n" * 999 + "1,2", "Line 1,001 has 2 fields where 3"),
        ("user,item,n\n" + "1,2,3\n" * 99 + "1,2\n01,2,3\n", "Line 101 has 2 fields"),
        ('user,item,n\n1,"a\nb",3\n1,2,3\n1,red, blue,\n', "Line 5 has 4 fields"),
        ("user,item\n1,2,3\n4,5,6\n", "rows have 3 fields, but there are 2 names"),
        ('user\titem\tn\n1\t"Heroes\t3\n2\t12"\t3\n', "Line 2 opens a quote"),
        ("user,item,item\n1,2,3\n", "'item' twice"),
        ("196\t242\t3\n186\t302\t4\n", "--event-header"),
        ("user,item\n", "no events"),
        ("", "is empty"),
        ('{"user": 1, "item": 2}\n{"user": 1, "it\n', "Line 2 is not JSON"),
        (gzip.compress(b"user,item\n1,2\n", mtime=0)[:-9], "cannot be read"),
        (b"PAR1 and no more", "cannot be read"),
        (bytes(300), "not text"),
        ("user,item\n1,2\n".encode("utf-16-le"), "not text.*--encoding"),
        ("user,item\n山田,コーヒー\n".encode("shift-jis"), "not text.*--encoding"),
        ("user,item\n1,1.23457E+11\n", "a spreadsheet has rounded"),
        ("user,item\n1," + "x" * 2_001, "row 1.*limit of 2,000 bytes"),
        ("user,item,note\n1,2," + "x" * 1_000_001, "'note', row 1.*limit of 1,000,000 bytes"),
        ("user,item" + ",x" * 10_000, "limit is 10,000"),
        ("x" * 11_000_000, "Line 1 runs on"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_broken_file_gets_a_message(file, text, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{message}"):
        read_dataset(file(text))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: There is no such file"):
        read_table(tmp_path / "gone.csv")
    with pytest.raises(InputError, match="path is empty"):
        read_table("")


def test_files_that_unpack_past_the_limit_are_refused(file, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 2**20)
    workbook = io.BytesIO()
    with zipfile.ZipFile(workbook, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sheet.xml", bytes(2**21))
    for data in (gzip.compress(bytes(2**21)), workbook.getvalue()):
        with pytest.raises(InputError, match="unpacks to more than"):
            read_table(file(data))


def test_a_jobs_unfinished_output_is_no_data(tmp_path, file):
    file("user,item\n1,7\n", "_log/_day=1/part-0.csv")
    file("user,item\n2,7\n", "_log/_temporary/0/part-1.csv")
    assert read_table(tmp_path / "_log").rows() == read_table(tmp_path / "_log/**/*.csv").rows() == [("1", "7", "1")]


def test_a_time_zone_may_be_an_offset(tmp_path):
    table = pa.table({"user": [1], "item": [2], "time": pa.array([1_700_000_000], pa.timestamp("s", "+05:30"))})
    pq.write_table(table, tmp_path / "log.parquet")
    before = dict(os.environ)
    for log in (table, table.to_pandas(), tmp_path / "log.parquet"):
        assert read_dataset(log).events.time.tolist() == [1_700_000_000]
    assert os.environ == before


@pytest.mark.parametrize(
    "written",
    [
        "Tue Nov 14 2023 23:13:20 GMT+0100 (Central European Standard Time)",
        "Tue Nov 14 22:13:20 2023",
        "Tue Nov 14 22:13:20 UTC 2023",
        "Tue Nov 14 14:13:20 -0800 2023",
        "Tue Nov 14 14:13:20 PST 2023",
        "Tue, 14 Nov 2023 22:13:20 GMT",
        "2023-11-14 23:13:20 +0100 CET",
        "2023-11-14 22:13:20.000 UTC",
        "2023-11-15T03:43:20+05:30[Asia/Kolkata]",
        "14/Nov/2023:22:13:20 +0000",
        "14NOV2023:22:13:20",
        "20231114T221320Z",
        "20231114221320",
        "14-NOV-23 10.13.20.000000 PM",
        "Nov 14 2023 10:13:20PM",
        "November 14, 2023 at 10:13:20 PM",
        "/Date(1700000000000)/",
    ],
)
def test_times_as_other_programs_write_them(written):
    assert read_dataset({"user": [1], "item": [2], "zork": [written]}).events.time.tolist() == [1_700_000_000]


def test_a_far_cell_in_a_workbook_is_named(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        book.add_worksheet().write_row(0, 0, ["user", "item"])
        notes = book.add_worksheet()
        notes.write("A1", "near")
        notes.write("XFD1048576", "far")
    with pytest.raises(InputError, match=r"sheet2 .* column XFD and row 1,048,576"):
        read_table(tmp_path / "log.xlsx")


def test_text_in_another_script_is_never_garbled(file):
    with pytest.raises(InputError, match="--encoding"):
        read_table(file("sku,title\n1,Красная шапка\n2,Синий шарф\n".encode("cp1251")))
    assert read_table(file("sku,title\n1,Größe ação\n".encode("cp1252")))["title"][0] == "Größe ação"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252"])
def test_a_settings_file_as_windows_saves_it(file, encoding):
    assert Settings.from_toml(file('user_column = "Käufer"\r\n'.encode(encoding))).user_column == "Käufer"
