from dataclasses import replace

from ntlstream.backtest.run import backtest
from ntlstream.config.load import load_config

SECRET = "s3cr3t-0123456789"
SETTINGS = f"""
source:
  kafka:
    bootstrap_servers: [127.0.0.1:1]
    topics: [t]
    tls: {{key_password: {SECRET}}}
    sasl: {{mechanism: PLAIN, username: me, password: {SECRET}}}
channels:
  hook: {{type: webhook, url: "http://127.0.0.1:1/{SECRET}", secret: {SECRET}}}
  pager: {{type: pagerduty, url: "http://127.0.0.1:1/", routing_key: {SECRET}}}
health: {{heartbeat_url: "http://127.0.0.1:1/{SECRET}"}}
http: {{token: {SECRET}}}
"""


def test_no_file_of_a_backtest_holds_a_secret(trained, tmp_path, capfd):
    path, out, whole = tmp_path / "plant.yaml", tmp_path / "out", trained.recording
    path.write_text(trained.config_path.read_text() + SETTINGS)
    part = slice(400, 600)
    brief = replace(whole, time=whole.time[part], values=whole.values[part], labels=None)
    assert backtest(load_config(path), trained.bundle, brief, out).alerts
    written = {file.name: file.read_bytes() for file in out.iterdir()}
    assert "report.html" in written
    assert [name for name, content in written.items() if SECRET.encode() in content] == []
    assert SECRET not in str(capfd.readouterr())
