import pytest

from ntlstream.config.load import load_config
from ntlstream.errors import UserError
from ntlstream.times import HOUR, SECOND, WEEK

MINIMAL = "plant: works\nperiod: 1s\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        path = tmp_path / "plant.yaml"
        path.write_text(text, encoding=encoding)
        return load_config(path)

    return load


def test_plant_and_period_are_enough(load, tmp_path):
    config = load(MINIMAL)
    assert config.period == SECOND
    assert config.state_dir == tmp_path / "state"
    assert config.alerts.budget.interval == WEEK
    assert config.age_limit("any") == 5 * SECOND


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    assert load(MINIMAL.replace("\n", "\r\n"), encoding) == load(MINIMAL)


def test_sections_may_be_left_empty(load):
    assert load(MINIMAL + "files:\ntraining:\nalerts:\nchannels:\ntags:\n") == load(MINIMAL)


def test_tags_are_a_list_or_carry_details(load):
    assert list(load(MINIMAL + "tags: [A, 101]").tags) == ["A", "101"]
    config = load(MINIMAL + "tags:\n  A:\n  B: {unit: m, limits: [null, 4], max_age: 1h}")
    assert config.tags["B"].limits == (None, 4)
    assert [config.age_limit(tag) for tag in "AB"] == [5 * SECOND, HOUR]


@pytest.mark.parametrize("text", ["0101", "4.10", "12e3", "0x1F", "1_000", "2026-03-02"])
def test_text_that_looks_like_a_number_stays_as_written(load, text):
    sasl = f"{{mechanism: PLAIN, username: u, password: {text}}}"
    source = f"source: {{kafka: {{bootstrap_servers: a, topics: t, sasl: {sasl}}}}}"
    config = load(f"{MINIMAL}tags: [{text}]\n{source}")
    assert [config.source.kafka.sasl.password.get_secret_value(), *config.tags] == [text, text]


def test_a_variable_stays_text(load, monkeypatch):
    monkeypatch.setenv("NAME", "a: [b, #c")
    assert load("plant: ${NAME}\nperiod: 1s").plant == "a: [b, #c"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no settings"),
        (f"```yaml\n{MINIMAL}```", "line 1 has a code fence"),
        ("plant: a\nperiod:\u00a01s\ntags:", "line 2 has a no-break space"),
        ("plant:\nperiod: 1s", "plant is missing"),
        (MINIMAL + "source: {payload: avro}", "avro needs its schemas"),
        (MINIMAL + "files: {encoding: klingon}", "files.encoding: name an encoding"),
        (MINIMAL + "states: {True: 2}", "states: put quotes around true"),
        ("plant: a", "period is missing"),
        ("plant: a\nperiod: 60", "period: write a number and a unit"),
        ("plant: a\nperiod: 0s", "period: at least 1ms"),
        (MINIMAL + "period: 2s", "line 3: this key is set twice"),
        (MINIMAL + "files:\n\ttimezone: UTC", "line 4: not valid YAML"),
        (
            MINIMAL + "alerts: {budjet: 1/day}",
            r"alerts.budjet is not a setting \(did you mean budget",
        ),
        (MINIMAL + "tags: {A: {units: m}}", r"tags.A.units is not a setting \(did you mean unit"),
        (MINIMAL + "alerts: {budget: 0/day}", "alerts.budget: write a number above 0"),
        (MINIMAL + "files: {timezone: Mars/Base}", "files.timezone"),
        (MINIMAL + "tags: {A: {limits: [2, 1]}}", "low limit first"),
        (MINIMAL + "tags: [A]\nfiles: {label_column: A}", "is no tag"),
        (MINIMAL + "state_dir: ${NTLSTREAM_UNSET}", "environment variable NTLSTREAM_UNSET"),
        (MINIMAL + "tags: &a [*a]", "too deeply nested"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(UserError, match=message):
        load(text)


@pytest.mark.parametrize(
    "line",
    [
        "{type: webhook, url: hunter2}",
        "{type: webhook, uri: 'https://a/hunter2'}",
        "{type: webhook, url: 'https://a/hunter2}",
        "{type: webhook, url: hunter2, url: hunter2}",
        "{type: webhook, url: *hunter2}",
        "{type: webhook, url:hunter2}",
        "{type: webhook, url: https://a/b,hunter2}",
    ],
)
def test_errors_never_quote_a_secret(load, line):
    with pytest.raises(UserError) as error:
        load(f"{MINIMAL}channels:\n  ops: {line}")
    assert "hunter2" not in str(error.value)
