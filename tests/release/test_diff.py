from f3l.release.measures import diff
from tests.release.support import SCHEMA, build


def config(text, schema=SCHEMA):
    return build(schema, a=text).configs["a"]


def test_a_listing_reads_like_the_language():
    text = '@owner("ads") @range(0, 1.5) | '
    text += 'ads.window(90m, offset=1d).where(postcode < "N").std(value, ddof=0) / 2'
    assert diff.lines_of(config(text)) == [
        'ads.postcode: str @tag("pii")',
        "ads.ts: time",
        "ads.user_id: int",
        "ads.value: float",
        "request.user_id: int",
        "source ads(user_id = request.user_id) at ts",
        '@owner("ads")',
        "@range(0.0, 1.5)",
        'feature a = ads.window(90m, offset=1d).where(postcode < "N").std(value, ddof=0) / 2',
    ]


def test_a_diff_shows_a_changed_input_type():
    old, new = (
        config("ads.max(value)"),
        config("ads.max(value)", SCHEMA.replace("value: float", "value: int")),
    )
    assert [line for line in diff.between(old, new) if line[0] != " "] == [
        "- ads.value: float",
        "+ ads.value: int",
    ]
    assert diff.between(old, old) == []


def test_a_listing_stays_linear_however_often_a_node_is_read():
    squares = "let x0 = request.user_id\n" + "".join(f"let x{n + 1} = x{n} * x{n}\n" for n in range(60))
    assert len("".join(diff.lines_of(config("x60", SCHEMA + squares)))) < 60 * 200


def test_a_source_under_two_keys_shows_which_is_which():
    own, every = "ads.by(user_id = request.user_id).count()", "ads.by().count()"
    lines = diff.between(config(f"{own} / {every}"), config(f"{every} / {own}"))
    assert {f"- feature a = {own} / {every}", f"+ feature a = {every} / {own}"} <= set(lines)
