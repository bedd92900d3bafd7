import pytest

from tracekit.ftrace.formats import identify, parse_format
from tracekit.model.formats import Place, Shape

INTEGER, STRING, ARRAY = Shape
FIXED, TAIL, DATA_LOC, REL_LOC = Place


def parsed(*lines, system="demo", name="event", long_size=8):
    text = f"name: {name}\nID: 7\nformat:\n" + "".join(f"\t{line}\n" for line in lines)
    return parse_format(system, f'{text}\nprint fmt: "%d", 1\n'.encode(), long_size)


@pytest.mark.parametrize(
    ("declaration", "size", "expected"),
    [
        ("const char * x", 8, (INTEGER, FIXED, 8)),
        ('const char __attribute__((btf_type_tag("user"))) * x', 8, (INTEGER, FIXED, 8)),
        ("int x __attribute__((aligned(4)))", 4, (INTEGER, FIXED, 4)),
        ("char x", 1, (INTEGER, FIXED, 1)),
        ("char x[TASK_COMM_LEN]", 16, (STRING, FIXED, 1)),
        ("const char x[20+1]", 21, (STRING, FIXED, 1)),
        ("char x", 0, (STRING, TAIL, 1)),
        ("u32 x[]", 0, (ARRAY, TAIL, 4)),
        ("__u8 x[4]", 4, (ARRAY, FIXED, 1)),
        ("unsigned char x[6]", 6, (ARRAY, FIXED, 1)),
        ("odd_t x[3]", 12, (ARRAY, FIXED, 4)),
        ("char * x[2]", 16, (ARRAY, FIXED, 8)),
        ("unsigned short x[sizeof(y[0])]", 8, (ARRAY, FIXED, 2)),
        ("guid_t x", 16, (ARRAY, FIXED, 1)),
        ("__data_loc char[] x", 4, (STRING, DATA_LOC, 1)),
        ("__data_loc x", 2, (STRING, DATA_LOC, 1)),
        ("__data_loc cpumask_t x", 4, (ARRAY, DATA_LOC, 8)),
        ("__rel_loc unsigned int[] x", 4, (ARRAY, REL_LOC, 4)),
    ],
)
def test_declarations(declaration, size, expected):
    (field,) = parsed(f"field:{declaration};\toffset:8;\tsize:{size};\tsigned:0;").fields
    assert (field.name, field.offset, field.size) == ("x", 8, size)
    assert (field.shape, field.place, field.item_size) == expected


def test_head_and_print_format():
    assert parsed() == (7, "demo", "event", (), '"%d", 1')
    assert identify(b"ID: 7\n") is None


def test_old_kernels_leave_out_the_sign():
    form = parsed(
        "field:int a.b;\toffset:8;\tsize:4;",
        "field special:unsigned long c[];\toffset:12;\tsize:0;",
        long_size=4,
    )
    assert [(f.name, f.signed, f.item_size) for f in form.fields] == [
        ("a.b", True, 4),
        ("c", False, 4),
    ]


def test_an_array_of_strings_is_a_field_each():
    form = parsed("field:__data_loc char[][2] argv;\toffset:16;\tsize:8;\tsigned:1;")
    assert [field[:5] for field in form.fields] == [
        ("argv[0]", STRING, DATA_LOC, 16, 4),
        ("argv[1]", STRING, DATA_LOC, 20, 4),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "field:int x;\toffset:-4;\tsize:4;",
        "field:int x;\toffset:99999999999;\tsize:4;",
        "field:;\toffset:8;\tsize:4;",
        "field:__data_loc char[] x;\toffset:8;\tsize:3;",
        "field:__data_loc char[] x;\toffset:8;\tsize:400000000;",
    ],
)
def test_a_bad_field_makes_the_format_unusable(line):
    assert parsed(line) is None
