"""What text means: each spelling beside a plainer one, or beside the nodes that it must give."""

import pytest

import f3l
from f3l.base.limits import INT_MIN
from f3l.graph.maker import literal, make
from tests.language.support import configs, id_of

FIELDS = "request { a: int, b: int, c: int, p: bool, q: bool, r: bool }\n"
NAMES = "".join(f"let {name} = request.{name}\n" for name in "abcpqr")
HOUR = 3600 * 10**9


def output(expression):
    return configs(f"feature it = {expression}")["it"]._output


@pytest.mark.parametrize(
    ("text", "bracketed"),
    [
        ("a + b * c", "a + (b * c)"),
        ("a - b - c", "(a - b) - c"),
        ("a / b * c % a // b", "(((a / b) * c) % a) // b"),
        ("a ** b ** c", "a ** (b ** c)"),
        ("-a ** b", "-(a ** b)"),
        ("-2 ** 2", "-(2 ** 2)"),
        ("a ** -b * c", "(a ** (-b)) * c"),
        ("-a * b", "(-a) * b"),
        ("a - -1", "a - (-1)"),
        ("a -1", "a - (1)"),
        ("+a", "a"),
        ("-[a][0]", "-([a][0])"),
        ("a + b < c", "(a + b) < c"),
        ("a < b <= c != a", "(a < b) and (b <= c) and (c != a)"),
        ("a < b in [1]", "(a < b) and (b in [1])"),
        ("a not in [1, 2]", "not (a in [1, 2])"),
        ("not a == b", "not (a == b)"),
        ("not not p", "not (not p)"),
        ("not p and q", "(not p) and q"),
        ("p or q and not r", "p or (q and (not r))"),
        ("p and q or r and p", "(p and q) or (r and p)"),
        ("a if p or q else b + c", "a if (p or q) else (b + c)"),
        ("a if p else b if q else c", "a if p else (b if q else c)"),
        ("a +\n  # why\n  b", "a + b"),
        ("max(a, b,)", "max(a, b)"),
        ("[a, b,]", "[a, b]"),
    ],
)
def test_operators_bind_as_in_python(text, bracketed):
    assert id_of(text, FIELDS + NAMES) == id_of(bracketed, FIELDS + NAMES)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1_000", 1000),
        ("-9223372036854775808", INT_MIN),
        ("- 5", -5),
        ("-(5)", -5),
        ("1e3", 1000.0),
        ("2.5E-1", 0.25),
        (".5", 0.5),
        ("-.5", -0.5),
        ("5.", 5.0),
        ("-0.0", 0.0),
        ("null", None),
        ("true", True),
        (r'"a\"b\\c\n\u00e9\ud83d\ude00 # {x}"', 'a"b\\c\né😀 # {x}'),
        ("[]", ()),
        ("[1, -2, null]", (1, -2, None)),
        ("[1, 2.5]", (1.0, 2.5)),
        ("500ms", 0.5),
        ("-1.5h", -5400.0),
        ("[30s, 15m, 1d, 2w]", (30.0, 900.0, 86400.0, 1209600.0)),
    ],
)
def test_literals(text, value):
    assert output(text).id == literal(value).id


def test_operands_go_in_the_op_tables_order():
    one, two, yes = literal(1), literal(2), literal(True)
    assert output("1 if true else 2").id == make("if", (yes, one, two)).id
    assert output("1 > 2").id == make("less", (two, one)).id
    assert output("1 >= 2").id == make("less_equal", (two, one)).id
    assert output("[1, 2][1]").id == make("index", (literal((1, 2)), one)).id
    assert output("-(-9223372036854775808)").id == make("negate", (literal(INT_MIN),)).id


def test_a_duration_shifts_a_time_and_is_otherwise_seconds():
    now = make("now")
    assert output("now - 1h").id == output("now + -1h").id == make("shift", (now,), (-HOUR,)).id
    assert output("1h + now").id == make("shift", (now,), (HOUR,)).id
    assert id_of("ads.since_last() / 1h") == id_of("ads.since_last() / 3600.0")
    assert id_of("1h + 1m") == id_of("3600.0 + 60.0")


def test_a_column_reads_its_chains_source():
    total = output("ads.by(ad_id = candidate.ad_id).window(1h).sum(user_id)")
    window, column = total.inputs
    source = window.inputs[0]
    assert source.params == ("ads", ("ad_id",), "ts", "time", None, None)
    assert [node.params for node in source.inputs] == [("candidate", "ad_id", "int")]
    assert (window.params, column.params, column.inputs[0].id) == ((HOUR, 0), ("user_id", "int"), source.id)
    assert total.per_candidate


def test_a_source_names_its_times_and_their_units():
    text = "source s() at t arrived seen { t: time(ms) }\nfeature it = s.seen"
    newest = configs(text)["it"]._output
    assert newest.op == ".newest"
    assert newest.inputs[0].params == ("s", (), "t", "time(ms)", "seen", "time")


@pytest.mark.parametrize(
    ("before", "text", "plain"),
    [
        ("", "ads.last_k(ad_id, distinct=true, k=3)", "ads.last_k(ad_id, 3, true)"),
        ("", "ads.window(offset=1d, length=7d).count()", "ads.window(7d, 1d).count()"),
        ("", "ads.quantile(value, 1)", "ads.quantile(value, q=1.0)"),
        ("let k = 3\nlet w = 7d", "ads.window(w).top_k(ad_id, k)", "ads.window(7d).top_k(ad_id, 3)"),
        ("let low = 1", "bucketize(request.age, [-low, low])", "bucketize(request.age, [-1, 1])"),
        ("def at(zone) = hour(now, tz=zone)", 'at("Asia/Tokyo")', 'hour(now, "Asia/Tokyo")'),
        ("def less(a, b) = a - b", "less(b=1, a=2)", "2 - 1"),
        ("def recent(s, w) = s.window(w)", "recent(ads, 1h).sum(value)", "ads.window(1h).sum(value)"),
        ("def total(s) = s.sum(value)", "total(ads.latest(2))", "ads.latest(2).sum(value)"),
        ("def top(s, k=20) = s.top_k(ad_id, k)", "top(ads)", "ads.top_k(ad_id, 20)"),
        ("def f(a, b=2, c=3) = [a, b, c]", "f(1, c=4)", "[1, 2, 4]"),
        ("def f(a=1, b=a + 1) = a * b", "f(5)", "5 * (5 + 1)"),
        ("let k = 3\ndef f(k=k) = k", "f()", "3"),
        ("let b = 3\ndef f(a=b, b=1) = a - b", "f(b=2)", "3 - 2"),
        ("def f(a=nothing) = a", "f(1)", "1"),
        ("def n(s=ads, w=7d) = s.window(w).count()", "n()", "ads.window(7d).count()"),
        ('def f(m={"a": 1}) = m["a"]', "f()", '{"a": 1}["a"]'),
        ("def half(x=value) = x / 2", "ads.sum(half())", "ads.sum(value / 2)"),
        ("def twice(x) = 2 * x", "ads.sum(twice(value))", "ads.sum(2 * value)"),
        ('let hit = action == "click"', "ads.where(hit).count()", 'ads.where(action == "click").count()'),
        ("def above(x) = value > x", "ads.mean(above(1))", "ads.mean(value > 1)"),
        ("let ad = candidate.ad_id", "ads.by(ad_id = ad).count()", "ads.by(ad_id = candidate.ad_id).count()"),
        ("let `two words` = `ads`", "`two words`.sum(`value`)", "ads.sum(value)"),
        ("let source = 1\nlet for = 2", "(\nsource if\nfor in [2] else 0)", "1 if 2 in [2] else 0"),
    ],
)
def test_other_spellings(before, text, plain):
    assert id_of(text, before) == id_of(plain)


def test_a_family_names_its_members_as_the_literals_are_written():
    made = configs(
        """
        for w in [1h, 168h], a in ["click", "add to cart"] {
          feature {a}_{w} = ads.window(w).where(action == a).count()
        }
        for q in [0.50, -1, true, null] { feature `q {q}` = q }
        for none in [] { feature never = 1 }
        """
    )
    assert list(made) == [
        *("click_1h", "add to cart_1h", "click_168h", "add to cart_168h"),
        *("q 0.50", "q -1", "q true", "q null"),
    ]
    assert made["click_168h"].id == id_of('ads.window(7d).where(action == "click").count()')


@pytest.mark.parametrize(
    "values", ["[1h, 168h, -1.50d]", '["a, b", "]", "\\u00e9"]', '[0.50, 1_000, null, 1h, "a"]', "[]"]
)
def test_a_loop_over_a_let_is_the_loop_over_its_list(values):
    family = "for v in {} {{ feature `f {{v}}` = v }}\n"
    assert configs(family.format("vs") + f"let vs = {values}") == configs(family.format(values))


def test_a_loop_takes_the_nearest_familys_let():
    made = configs(
        """
        let ks = [1]
        let sets = [[1, 2]]
        for w in [1h] {
          for k in ks, xs in sets { feature inner_{k} = k in xs }
          let ks = [2]
        }
        for k in ks { feature outer_{k} = k in ks }
        """
    )
    assert list(made) == ["inner_2", "outer_1"]
    assert made["inner_2"].id == id_of("2 in [1, 2]")


def test_a_loop_variable_fills_any_name():
    made = configs(
        """
        for how in ["sum"], value in ["value"], key in ["ad_id"] {
          feature {how}_{value} = ads.by({key} = candidate.{key}).{how}({value})
          feature twice_{how} = 2 * {how}_{value}
          feature newest_{value} = ads.{value}
        }
        """
    )
    assert made["twice_sum"].id == id_of("2 * ads.by(ad_id = candidate.ad_id).sum(value)")
    assert made["newest_value"].id == id_of("ads.value")


def test_families_nest_and_keep_their_own_lets():
    made = configs(
        """
        let recent = ads
        for w in [1h, 1d] {
          for k in [1, 2] {
            feature last_{k}_{w} = newest(k)
          }
          let recent = ads.window(w)
          def newest(k) = recent.last_k(ad_id, k)
          let shared_{w} = recent.count()
        }
        feature outside = shared_1d + recent.count()
        """
    )
    assert made["last_2_1d"].id == id_of("ads.window(1d).last_k(ad_id, 2)")
    assert made["outside"].id == id_of("ads.window(1d).count() + ads.count()")
    assert len(made) == 5


def test_descriptions_and_annotations():
    made = configs(
        """
        # A heading, not a description.

        # First line.
        #
        # Second line.
        @owner("ads") @range(-1, 1h)
        # Third line.
        @max_null(0) feature a = 1  # not b's
        feature b = 1
        for team in ["x"] {
          # Of a member.
          @owner(team)
          feature c_{team} = a
        }
        """
    )
    a, b, c = (config._annotations for config in made.values())
    assert a.description == "First line.\n\nSecond line.\nThird line."
    assert (a.owner, a.range, a.max_null) == ("ads", (-1.0, 3600.0), 0.0)
    assert (b.description, b.owner) == ("", None)
    assert (c.description, c.owner, c.range) == ("Of a member.", "x", None)


def test_tags_flow_from_fields_keys_times_and_columns():
    made = configs(
        """
        request { user: int @tag("id"), plain: int }
        request { user: int @tag("pii") }
        candidate { item: int @tag("stock") }
        source s(who = request.user) at ts arrived seen {
          who: int @tag("key"), seen: time @tag("clock")
          item: int
          zip: str @tag("pii") @tag("geo")
        }
        feature plain = request.plain
        feature count = s.count()
        feature zip = s.by(item = candidate.item).zip
        feature user = len(zip)
        """,
        schema="",
    )
    tagged = {name: dict(config._annotations.tagged_inputs) for name, config in made.items()}
    assert tagged["plain"] == {}
    assert tagged["count"] == {"request.user": ("id", "pii"), "s.who": ("key",), "s.seen": ("clock",)}
    assert tagged["zip"] == {"candidate.item": ("stock",), "s.seen": ("clock",), "s.zip": ("geo", "pii")}
    assert tagged["user"] == tagged["zip"]


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("items.by(item = ev.last(item)).plain", {"ev.item", "items.item"}),
        ("ev.max(items.by(item = item).cost)", {"ev.item", "items.item", "items.cost"}),
        ("ev.where(plain == items.cost).count()", {"candidate.item", "items.item", "items.cost"}),
        ("ev.where(plain > ev.max(item)).count()", {"ev.item"}),
        ("ev.explode(p = prices).count()", {"ev.prices"}),
        ("ev.explode(p = [plain]).max(item)", {"ev.item"}),
        ("ev.explode(item = [plain]).max(item)", set()),
        ("each(item = ev.prices).max(item)", {"ev.prices"}),
        ("ev.max(previous(item))", {"ev.item"}),
        ("candidates.rank(candidate.item)", {"candidate.item"}),
    ],
)
def test_tags_flow_through_keys_lookups_items_and_inner_values(text, paths):
    schema = """
        candidate { item: int @tag("t") }
        source ev() at ts { item: int @tag("t"), prices: list[float] @tag("t"), plain: int }
        source items(item = candidate.item) static { item: int @tag("t"), cost: int @tag("t"), plain: int }
        """
    config = configs(f"feature it = {text}", schema)["it"]
    assert set(dict(config._annotations.tagged_inputs)) == paths
    assert f3l.FeatureConfig.from_json(config.to_json()).tags == ({"t"} if paths else set())


@pytest.mark.parametrize("text", ["", "\n", "# only a comment", "request {}", "request\n{\n}\n"])
def test_a_text_without_features_is_an_empty_build(text):
    assert f3l.compile_text(text) == f3l.Build({}, [])
