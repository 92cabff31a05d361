"""The plants' files, as a running fleet reads them."""

import pytest

from ntlstream.daemon.folder import Folder

SOUND = "period: 1s\nsource: {kafka: {bootstrap_servers: ['127.0.0.1:1'], topics: [t]}}\n"
CHANNEL = "channels: {ops: {type: webhook, url: 'http://127.0.0.1:1'}}\n"
ODD = {
    "list for a key": ("? [[a]]\n: 1", "not readable as YAML"),
    "wrong YAML tag": ("retention: !!bool forever", "not readable as YAML"),
    "null in a path": (r'state_dir: "D:\0ld"', "state_dir: holds a null"),
    "unknown home": ("state_dir: ~no-such-user/state", "state_dir: names a user"),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.yaml").write_text(f"plant: a\n{SOUND}")
    folder = Folder(tmp_path, None)
    folder.scan()
    return folder


@pytest.mark.parametrize("case", ODD)
def test_an_odd_file_is_named_and_stops_no_other(folder, tmp_path, case):
    text, cause = ODD[case]
    (tmp_path / "b.yaml").write_text(f"plant: b\n{SOUND}{text}")
    folder.scan()
    (broken,) = folder.broken
    assert (list(folder.plants), cause in broken.cause) == (["a"], True)


def test_a_state_dir_that_links_to_itself_is_its_own_plants_trouble(folder, tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "b.yaml").write_text(f"plant: b\n{SOUND}state_dir: loop")
    folder.scan()
    assert list(folder.plants) == ["a", "b"]


def test_a_repair_that_makes_it_worse_is_no_recovery(folder, tmp_path):
    for text in (f"plant: b\n{CHANNEL}", "plant: [b"):
        (tmp_path / "b.yaml").write_text(text)
        folder.scan()
        (broken,) = folder.broken
        assert (broken.plant, list(broken.config.channels)) == ("b", ["ops"])


def test_a_folder_that_is_suddenly_empty_stops_no_plant(folder, tmp_path):
    (tmp_path / "a.yaml").unlink()
    with pytest.raises(OSError, match="holds no plant"):
        folder.scan()
    assert list(folder.plants) == ["a"]
