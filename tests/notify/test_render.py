from datetime import UTC

from ntlstream.notify.render import Renderer
from ntlstream.store.outbox import Notice
from tests.stored import firing, resolved, standing

RENDERER = Renderer(None, UTC)


def test_a_settled_anomaly_does_not_read_as_a_recovery():
    notice = Notice.of(resolved(firing(), "settled"))
    for message in (RENDERER.message(notice), RENDERER.digest([notice])):
        assert "not recovered" in message.title + message.body
        assert "resolved" not in message.title + message.body
        assert message.tone == "warning"


def test_a_change_leads_with_its_summary_and_ends_as_accepted():
    change = standing("change")
    message = RENDERER.message(Notice.of(change))
    assert message.title.startswith("intake: at a new level since")
    assert message.lines == ["LT101 has moved", "LT101 was 9 m at 00:00:00, expected 1 to 2"]
    ended = RENDERER.message(Notice.of(resolved(change, "accepted")))
    assert (ended.title.startswith("intake: accepted as normal"), ended.tone) == (True, "resolved")
