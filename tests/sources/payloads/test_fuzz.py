from tools.fuzz_inputs import fuzz


def test_damaged_messages_and_files_never_crash(tmp_path):
    outcomes = fuzz(tmp_path, rounds=25, seed=0)
    assert min(outcomes["read"], outcomes["refused"]) > 50
