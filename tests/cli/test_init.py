import json
import re

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from ntlstream.cli.main import main
from ntlstream.config.load import load_config
from ntlstream.sources.files.read import read_recording
from ntlstream.sources.kafka import sample as kafka_sample
from ntlstream.store.registry import active_tags
from ntlstream.times import HOUR, MINUTE, SECOND
from tests.exports import workbook, write
from tests.messages import SHAPES, T0, TRUTH, as_json, connect_record, decoded, iso, opc_sample
from tests.sources.files.test_read import TWINS


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def init(folder, *arguments):
    result = run("init", *arguments)
    assert result.exit_code == 0, result.stderr
    return load_config(folder / "plant.yaml")


@pytest.mark.parametrize("name", TWINS)
def test_the_settings_read_the_file_they_came_from(tmp_path, name):
    path = write(tmp_path, TWINS[name])
    config = init(tmp_path, path, "--set", "period=1s", "--set", "report_by_exception=false")
    rows = read_recording([path], config).rows(config).with_tags(("LT101", "P101"))
    assert set(config.tags) == {"LT101", "P101"}
    assert rows.values.tolist() == [[3.42, 1], [3.42, 0], [-1234.5, 1]]


@pytest.mark.parametrize(
    ("file", "period", "tags", "label"),
    [
        ("batadal/BATADAL_dataset03.csv", HOUR, 43, "ATT_FLAG"),
        ("batadal/BATADAL_dataset04.csv", HOUR, 43, "ATT_FLAG"),
        ("skab/valve1/1.csv", SECOND, 8, "anomaly"),
        ("skab/anomaly-free/anomaly-free.csv", SECOND, 8, None),
    ],
)
def test_public_sets_need_no_answer(tmp_path, public_data, file, period, tags, label):
    config = init(tmp_path, public_data / file)
    assert (config.period, len(config.tags), config.files.label_column) == (period, tags, label)
    assert not config.by_exception


def test_an_ambiguity_is_answered_with_set_and_no_file_is_lost(tmp_path):
    path = write(tmp_path, "time,a\n03/04/2026 06:00,1\n03/04/2026 06:01,2\n")
    assert "--set" in run("init", path).stderr
    assert not (tmp_path / "plant.yaml").exists()
    config = init(tmp_path, path, "--set", "files.time_format=%d/%m/%Y %H:%M")
    assert (config.period, config.files.time_format) == (MINUTE, "%d/%m/%Y %H:%M")
    assert "--force" in run("init", path).stderr
    assert "one of the recordings" in run("init", path, "--out", path, "--force").stderr


def test_values_that_dispute_a_stamp_are_told_of(tmp_path):
    path = write(tmp_path, f"time,a\n{T0},1\n{T0},2\n{T0 + 1},3")
    result = run("init", str(path), "--out", str(tmp_path / "plant.yaml"))
    assert "1 stamps have two values" in result.stdout


def test_labels_are_never_proposed_as_tags_but_a_plant_s_fault_bits_are(tmp_path):
    labels = ["anomaly_type", "Label_n", "Label_1", "fault_2"]
    tags = ["P101_FAULT", "FAULT_101", "Fault_Current", "Label_Printer"]
    rows = [f"{T0 + n},{'leak' if n else 'none'}" + f",{n % 2}" * 7 for n in range(4)]
    config = init(tmp_path, write(tmp_path, "\n".join([",".join(["time", *labels, *tags]), *rows])))
    assert list(config.tags) == tags
    assert config.not_tags == {"time", *labels}
    assert config.files.label_column == "Label_n"
    config = init(tmp_path, write(tmp_path, f"time,a,label\n{T0},1,leak\n{T0 + 1},2,"), "--force")
    assert (list(config.tags), config.files.ignore_columns) == (["a"], ["label"])


def test_units_are_read_and_guesses_are_comments_that_can_be_taken_up(tmp_path):
    wave = np.linspace(0, 1, 50)
    columns = {
        "T1.Power [kW]": 2000 * wave[::-1],
        "T1.Pitch (north)": 10 + wave,
        "T2.Oil (°C)": 60 + wave,
        "T2.Nacelle": 359 * wave,
        "WindDir": 100 + 90 * wave,
        "Ambient temp": 12 + wave,
        "Outdoor damper": wave,
    }
    table = np.column_stack([T0 + np.arange(50), *columns.values()])
    lines = [",".join(["time", *columns]), *(",".join(map(str, row)) for row in table)]
    config = init(tmp_path, write(tmp_path, "\n".join(lines)))

    def described(config):
        return [each.model_dump(exclude_defaults=True) for each in config.tags.values()]

    assert described(config) == [{"unit": "kW"}, {}, {"unit": "°C"}, {}, {}, {}, {}]
    assert config.running is None
    path = tmp_path / "plant.yaml"
    path.write_text(re.sub(r"# (area|role|kind|running|  when):", r"\1:", path.read_text()))
    config = load_config(path)
    assert described(config) == [
        {"unit": "kW", "area": "T1"},
        {"area": "T1"},
        {"unit": "°C", "area": "T2"},
        {"area": "T2", "kind": "angle"},
        {"role": "input", "kind": "angle"},
        {"role": "input"},
        {},
    ]
    assert config.running.when.text == "'T1.Power [kW]' > 40"


def test_a_recording_says_which_tags_are_watched_also_if_all_are_described(tmp_path):
    config = init(tmp_path, write(tmp_path, f"time,a [m],b [m]\n{T0},1,1\n{T0 + 1},2,2"))
    assert config.chosen_tags == ("a [m]", "b [m]")


def test_a_sample_does_not_though_it_lists_them(tmp_path, monkeypatch):
    messages = [as_json({"time": T0 + n, "a [m]": n, "b": n}) for n in range(3)]
    sample = kafka_sample.Sample({"t/0": messages}, [])
    monkeypatch.setattr(kafka_sample, "take_sample", lambda settings: sample)
    config = init(tmp_path, "--topic", "t")
    assert (list(config.tags), config.chosen_tags) == (["a [m]", "b"], ())


def test_names_stay_text(tmp_path):
    names = [
        "a: b",
        "#c",
        "null",
        "1e3",
        'q"\\U00000022',
        "x\nstate_dir: /",
        "温度",
        "${HOME}",
        "no",
    ]
    body = [[T0 + n, *[n] * len(names), "Auto\nplant: x"] for n in range(3)]
    path = workbook(tmp_path / "a.xlsx", data=[["time", *names, "mode"], *body])
    assert list(init(tmp_path, path).tags) == names


def test_slow_tags_and_report_by_exception_are_noticed(tmp_path):
    rng = np.random.default_rng(0)
    fast = [f"{1000 * (T0 + n) + rng.integers(20)},fast,{n}" for n in range(600)]
    slow = [f"{T0 + n},slow,{n}" for n in range(0, 600, 60)]
    config = init(tmp_path, write(tmp_path, "\n".join(["time,tag,value", *fast, *slow])))
    assert (config.period, config.by_exception) == (SECOND, False)
    assert config.age_limit("slow") == 5 * MINUTE
    valve = [f"{T0 + n},valve,{n % 2}" for n in (0, 41, 48, 301, 590)]
    path = write(tmp_path, "\n".join(["time,tag,value", *fast, *valve]))
    assert init(tmp_path, path, "--force").by_exception


@pytest.mark.parametrize("shape", SHAPES)
def test_a_topics_shape_is_recognised(tmp_path, monkeypatch, shape):
    sample = kafka_sample.Sample({"t/0": SHAPES[shape][1]}, [])
    monkeypatch.setattr(kafka_sample, "take_sample", lambda settings: sample)
    config = init(tmp_path, "--topic", "t")
    assert (config.source.payload.format, config.tags) == (shape, {})
    assert not config.state_dir.exists()
    rows, _ = decoded(config, SHAPES[shape][1])
    assert rows.tags == ("LT101", "P101")
    assert rows.values.tolist() == [[level, pump] for _, level, pump in TRUTH]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (
            "opc-publisher",
            lambda time: opc_sample(time, 3.4, SequenceNumber=1, Timestamp=iso(time)),
        ),
        ("plc4x", lambda time: connect_record({"tags": {"a": 3.4}, "timestamp": 1000 * time})),
        ("json", lambda time: connect_record({"a": 3.4, "ts": time})),
    ],
)
def test_gateways_shipped_settings_are_recognised(tmp_path, monkeypatch, shape, message):
    messages = [message(T0 + n) for n in range(3)]
    sample = kafka_sample.Sample({"t/0": messages}, [])
    monkeypatch.setattr(kafka_sample, "take_sample", lambda settings: sample)
    config = init(tmp_path, "--topic", "t")
    rows, _ = decoded(config, messages)
    assert (config.source.payload.format, rows.tags) == (shape, ("a",))
    assert rows.values.tolist() == [[3.4]] * 3


def test_names_stay_whole_where_short_ones_would_collide(tmp_path, monkeypatch):
    items = [{"id": f"PLC{plc}.LT", "v": plc, "t": T0 + n} for n in range(3) for plc in (1, 2)]
    sample = kafka_sample.Sample({"t/0": [as_json({"values": items})]}, [])
    monkeypatch.setattr(kafka_sample, "take_sample", lambda settings: sample)
    assert init(tmp_path, "--topic", "t").source.payload.names == "full"


def test_from_an_export_to_a_backtest_with_changed_tags(tmp_path):
    noise = np.random.default_rng(0).normal(size=(700, 4))
    lines = [f"{T0 + n},{a},{b},{c},{d},0" for n, (a, b, c, d) in enumerate(noise)]
    write(tmp_path, "\n".join(["time,a,b,c,d,label", *lines[:450]]))
    init(tmp_path, "data.csv", "--set", "rename.A_new=a", "--set", "training.time_limit=2s")
    assert run("train", "data.csv").exit_code == 0
    assert active_tags(load_config(tmp_path / "plant.yaml")) == tuple("abcd")
    lines[600] = f"{T0 + 600},1e39,NaN,0,0,1"
    write(tmp_path, "\n".join(["time,A_new,b,c,extra,label", *lines[450:]]), "later.csv")
    result = run("backtest", "later.csv", "--out", "out")
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert "The recording lacks 1 of the model's tags: d." in metrics["warnings"]
    assert '"names": ["extra"]' in result.stderr
    scores = pq.read_table(tmp_path / "out" / "scores.parquet")["score"].to_numpy()
    assert np.isfinite(scores[100:]).all()
    assert scores[150] > np.max(scores[100:150])
