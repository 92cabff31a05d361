"""The pages in a real browser, used as an operator would."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from ntlstream.store import chunks, silences, suspensions, verdicts
from ntlstream.store.database import reading, transaction, writing
from ntlstream.system.clock import now
from ntlstream.times import DAY, HOUR
from tests.peers import installed
from tests.plants import START, TAGS
from tests.stored import made_up_step
from tools.screenshot import chromium

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}


@pytest.fixture(scope="module")
def context(console):
    installed("chromium")
    with chromium() as browser, browser.new_context(timezone_id="Asia/Kolkata") as context:
        expect.set_options(timeout=60_000)
        context.add_init_script(
            f"localStorage.token = '{console.token}'; localStorage.author = 'ann'"
        )
        yield context


@pytest.fixture
def page(context, tank):
    trouble = []
    with context.new_page() as page:
        page.set_viewport_size(DESK)
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("response", lambda got: got.status >= 500 and trouble.append(got.url))
        yield page
    assert trouble == []


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def point(chart, share):
    """On the page, at that share of the chart's time axis."""
    chart.scroll_into_view_if_needed()
    box = chart.locator(".nsewdrag").first.bounding_box()
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def click_at(page, chart, share):
    page.mouse.move(*point(chart, share))
    expect(chart.locator(".hoverlayer .legend")).to_be_attached()
    page.mouse.click(*point(chart, share))


def in_force(tank):
    with reading(tank.config) as db:
        return silences.in_force(db, now())


def test_history_is_picked_zoomed_shared_and_downloaded(page, tank):
    page.goto(f"{tank.url}/history")
    page.get_by_label("flow").wait_for()
    held, asked = [], re.compile(r"/api/.*/history\?tag=flow$")
    page.route(asked, lambda route: held.append(route), times=1)
    with page.expect_request(asked):
        page.get_by_label("flow").check()
    page.get_by_label("From").fill("2024-10-04T02:00")
    held[0].continue_()  # so the answer comes while the span is being typed
    page.wait_for_selector(".lines figure", state="attached")
    page.get_by_label("To", exact=True).fill("2024-10-04T04:00")
    press(page, "Show")
    chart = page.locator(".lines .trend")
    expect(chart.locator(".xtick").first).to_contain_text("02:00")  # the plant's time
    expect(page.get_by_text("Each point covers 7 s")).to_be_visible()
    assert max(chart.evaluate("chart => chart.data.at(-1).y")) > 20  # the spike

    page.mouse.move(*point(chart, 0.4))
    expect(chart.locator(".hoverlayer")).to_contain_text("expected")
    tooltip = chart.locator(".hoverlayer .bg")
    expect(tooltip).to_have_css("fill-opacity", "1")
    page.mouse.down()
    page.mouse.move(*point(chart, 0.45), steps=3)
    page.mouse.up()
    expect(page.get_by_label("From")).to_have_value(re.compile("T02:4[78]"))
    assert parse_qs(urlsplit(page.url).query)["start"][0].startswith("2024-10-04T00:4")
    page.reload()
    expect(page.get_by_label("flow")).to_be_checked()
    expect(page.locator("a.line")).to_contain_text("flow")
    with page.expect_download() as download:
        press(page, "CSV of every row")
    lines = download.value.path().read_text("utf-8-sig").splitlines()
    assert lines[0] == '"time (Europe/Berlin)","time (UTC)","score","flow"'
    assert 340 < len(lines) < 380

    page.go_back()
    expect(page.get_by_label("From")).to_have_value("2024-10-04T02:00")
    expect(page.get_by_text("Each point covers 7 s")).to_be_visible()
    click_at(page, page.locator(".timeline"), 3030 / 7200)
    expect(page).to_have_url(re.compile(tank.ended.id))
    page.get_by_role("link", name="Open in History").click()
    expect(page.locator(".lines figcaption").first).to_contain_text("flow")


def test_history_marks_a_new_model_and_names_the_offset_where_the_clocks_change(page, tank):
    step = made_up_step([START + 24 * DAY], TAGS, "m2")
    with writing(tank.config) as db, transaction(db):
        chunks.append(db, chunks.pack(step.rows, step.scores))
    page.goto(f"{tank.url}/history?duration=30d")
    expect(page.locator(".timeline")).to_contain_text("new model")
    expect(page.locator(".timeline")).to_contain_text("UTC+01:00")
    expect(page.get_by_text("still being summarised")).to_have_count(0)


def test_history_offers_a_tag_that_has_left_the_plant(page, tank):
    step = made_up_step([START - HOUR], ["scrapped"])
    with writing(tank.config) as db, transaction(db):
        chunks.append(db, chunks.pack(step.rows, step.scores))
    page.goto(f"{tank.url}/history")
    page.get_by_role("checkbox", name="scrapped").check()
    expect(page.locator(".lines figcaption")).to_contain_text("scrapped")


def test_history_explains_a_bad_address_and_an_empty_span(page, tank):
    page.goto(f"{tank.url}/history?tag=flwo")
    expect(page.get_by_text('Did you mean "flow"?')).to_be_visible()
    press(page, "None")
    expect(page.get_by_text("DDCL (dynamic deterministic contrastive loss)")).to_be_visible()
    page.goto(f"{tank.url}/history?start=2020-01-01")
    expect(page.get_by_text("No row is stored in this span.")).to_be_visible()


def test_the_tags_page_shows_health_by_area_and_suspends_resumes_and_accepts(page, tank):
    page.goto(f"{tank.url}/tags")
    expect(page.locator(".areas h2")).to_have_text(["tank", "intake"])
    expect(page.get_by_role("row", name="pressure")).to_contain_text("in an alert")
    expect(page.get_by_role("row", name="Flow after")).to_contain_text("at a new level")
    press(page, "Suspend level")
    page.get_by_label("Reason").fill("new sensor")
    page.keyboard.press("Enter")
    expect(page.get_by_text("by ann: new sensor")).to_be_visible()
    expect(page.get_by_role("row", name="raw water")).to_contain_text("suspended")
    press(page, "Accept the change of flow")
    press(page, "Resume level")
    expect(page.get_by_text("No tag is out of service.")).to_be_visible()
    with reading(tank.config) as db:
        assert suspensions.in_force(db) == {}
        assert verdicts.on_alerts(db) == {tank.change.id: "normal"}
    page.get_by_label("Find a tag").fill("INTAKE")
    expect(page.locator(".areas h2")).to_have_text(["intake"])


def test_a_plants_silence_is_shown_on_an_alert_and_lifted_only_when_confirmed(page, tank):
    silences.create(tank.config, silences.Scope(), HOUR, "bob", "storm")
    page.goto(f"{tank.url}/alerts/{tank.firing.id}")
    expect(page.locator("header")).to_contain_text(re.compile("covers all alerts.*by bob: storm"))
    press(page, "Lift the silence")
    expect(page.get_by_role("dialog")).to_contain_text("on all alerts?")
    press(page, "Cancel")
    assert len(in_force(tank)) == 1
    press(page, "Lift the silence")
    press(page, "Lift it")
    expect(page.get_by_role("button", name="Silence…")).to_be_visible()
    assert in_force(tank) == []


def test_a_silence_checks_its_tag_takes_words_for_its_length_and_is_sent_once(page, tank):
    page.goto(tank.url)
    page.get_by_role("button", name="Silence…").dblclick()
    page.get_by_label("For", exact=True).fill("1 hour")
    page.get_by_label("Reason").fill("cleaning")
    page.get_by_label("Only this tag").fill("presure")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text('Did you mean "pressure"?')
    page.get_by_label("Only this tag").fill("pres*")
    sent = []
    page.on("request", lambda each: each.method == "POST" and sent.append(each.url))
    page.get_by_role("dialog").get_by_role("button", name="Silence").dblclick()
    expect(page.get_by_text("by ann: cleaning")).to_be_visible()
    (silence,) = in_force(tank)
    assert (len(sent), silence.ends_at - silence.starts_at) == (1, HOUR)


def test_a_second_click_judges_no_unseen_window_and_an_answer_can_be_undone(page, tank):
    count = tank.call("/review", {})["waiting"]
    page.clock.install()
    page.goto(f"{tank.url}/review")
    leave_out, title = page.get_by_role("button", name="Leave out"), page.locator(".queue h2").first
    expect(leave_out).to_be_enabled()
    first = title.text_content()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    leave_out.click()
    expect(title).not_to_have_text(first)
    page.clock.run_for(900)
    leave_out.click(force=True)
    page.clock.resume()
    expect(leave_out).to_be_enabled()
    assert len(tank.call("/review")["waiting"]) == count - 1
    press(page, "Undo")
    expect(title).to_have_text(first)
    expect(page.locator(".item")).to_have_count(count)
    page.get_by_role("link", name="Journal").click()
    expect(page.get_by_role("row", name="judged")).to_contain_text(": leave out")


def test_a_false_alarm_shows_its_training_and_its_button_keeps_the_focus(page, tank):
    page.goto(f"{tank.url}/alerts/{tank.ended.id}")
    page.get_by_role("button", name="False alarm").press("Enter")
    expect(page.get_by_text("Training is queued")).to_be_visible()
    expect(page.get_by_role("button", name="False alarm", pressed=True)).to_be_focused()
    expect(page.locator(".line", has_text="judged")).to_contain_text("false alarm")
    tank.handle.training.running = "feedback"
    page.reload()
    expect(page.get_by_text("being trained now")).to_be_visible()
    tank.handle.training.running = None
    tank.handle.config = tank.config.trained_with(retrain_every=None)
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_text("Retraining is switched off")).to_be_visible()


def test_the_region_of_an_alert_that_is_not_listed_opens_it(page, tank):
    page.goto(tank.url)
    press(page, "24 h")
    expect(page.get_by_role("button", name="24 h", pressed=True)).to_be_visible()
    expect(page.locator(f"a[href$='{tank.ended.id}']")).to_have_count(0)
    click_at(page, page.locator(".timeline"), 3030 / 20_000)
    expect(page).to_have_url(re.compile(tank.ended.id))


def test_every_page_says_that_the_plant_is_not_watched_and_fits_a_phone(page, tank):
    tank.handle.health.status = "no_data"
    tank.call(f"/alerts/{tank.firing.id}/ack", {"note": "looking into it"})
    page.set_viewport_size(PHONE)
    ready = {
        "": "a.line",
        "/history?tag=flow": ".lines figure",
        "/tags": "td",
        f"/alerts/{tank.firing.id}": "td",
        "/handover?start=2024-10-04": ".handover",
        "/review": ".empty",
        "/models": "td",
        "/journal": "td",
    }
    for path, drawn in ready.items():
        page.goto(tank.url + path)
        page.wait_for_selector(drawn, state="attached")
        expect(page).to_have_title(re.compile("^NOT WATCHED"))
        page.evaluate("scrollTo(0, 1e6)")
        expect(page.locator("#status").get_by_text("no data is arriving")).to_be_in_viewport()
        misfits = page.evaluate(
            """() => [...document.querySelectorAll("td, time, .button, .chip, input")]
            .filter(each =>
                each.getBoundingClientRect().right > innerWidth
                || each.tagName === "TIME" && each.getClientRects().length > 1
            ).map(each => each.textContent)"""
        )
        assert (path, misfits) == (path, [])


def test_a_page_whose_proxy_cannot_reach_the_daemon_says_so(context, tank):
    with context.new_page() as page:
        page.goto(f"{tank.url}/journal")
        expect(page).to_have_title(re.compile(r"^\(1\) tank"))
        gateway = {"status": 502, "content_type": "text/html", "body": "<h1>Bad Gateway</h1>"}
        page.route("**/api/**", lambda route: route.fulfill(**gateway))
        expect(page.get_by_role("alert")).to_contain_text("The plant may not be watched")
        expect(page).to_have_title(re.compile("^NO ANSWER"))
