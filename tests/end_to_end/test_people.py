"""People at the real daemon's console, in a browser, behind a real nginx that speaks TLS."""

import http.client
import shutil
import ssl
import subprocess
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect

from ntlstream.store import alerts, journal
from ntlstream.store.database import reading
from tests.commands import commands
from tests.daemon.fleet import Fleet
from tests.peers import installed
from tests.plants import small_plant
from tests.receiver import Receiver, wait_until
from tests.stored import activate
from tools.broker import free_port
from tools.screenshot import chromium

MARKUP = "<img src=x onerror=ran=1><b>strainer"
# What follows proxy_pass. The last leaves no trace of itself in a request.
PROXIES = {
    "usual": "proxy_set_header Host $http_host; proxy_set_header X-Forwarded-For $remote_addr;",
    "bare": "",
    "hidden": "proxy_http_version 1.1; proxy_set_header Connection '';",
}


@contextmanager
def nginx(folder, certificates, upstream):
    """Yields the port of each of PROXIES."""
    ports = {name: free_port() for name in PROXIES}
    servers = "".join(
        f"server {{ listen 127.0.0.1:{port} ssl; "
        f"location / {{ proxy_pass {upstream}; {PROXIES[name]} }} }}"
        for name, port in ports.items()
    )
    scratch = "".join(
        f"{each}_temp_path {each};" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "password").write_text("correct-horse")
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ {scratch} "
        f"access_log off; proxy_max_temp_file_size 0; ssl_password_file {folder}/password; "
        f"ssl_certificate {certificates}/broker.pem; "
        f"ssl_certificate_key {certificates}/broker.key; {servers} }}"
    )
    program = shutil.which("nginx", path="/usr/sbin") or installed("nginx")
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            wait_until(lambda: process.poll() or (folder / "nginx.pid").exists(), "nginx")
            assert process.poll() is None
            yield ports
        finally:
            process.kill()


class Site(Fleet):
    def start(self, url=None):
        self.stop()
        self.with_console(url)
        self.serve()
        wait_until(lambda: self.status("usual", "/healthz") == 200, "the console")

    def status(self, proxy, path, **headers):
        port, tls = self.ports[proxy], self.tls
        with closing(http.client.HTTPSConnection("127.0.0.1", port, context=tls)) as connection:
            connection.request("GET", path, headers=headers)
            return connection.getresponse().status

    def token(self, *arguments):
        return self.run("tokens", "add", *arguments).strip()


@pytest.fixture(scope="module")
def unserved(tmp_path_factory, certificates):
    with closing(Receiver()) as receiver:
        site = Site(tmp_path_factory.mktemp("site"), receiver)
        site.add("tank", "timezone: Europe/Berlin\nalerts: {budget: 1/day}")
        site.tls = ssl.create_default_context(cafile=certificates / "broker.pem")
        site.run = commands(site.folder / "tank.yaml")
        with nginx(tmp_path_factory.mktemp("nginx"), certificates, site.url) as site.ports:
            try:
                yield site
            finally:
                site.stop()


def test_a_proxied_request_is_not_trusted_even_if_the_settings_know_of_no_proxy(unserved):
    unserved.start()
    for path in ("/api/plants", "/metrics"):
        assert unserved.get(path)[0] == 200
        for proxy in ("usual", "bare"):
            assert unserved.status(proxy, path, Host=unserved.url.removeprefix("http://")) == 401


@pytest.fixture(scope="module")
def site(unserved, small_bundle):
    """The same fault has struck twice: `old` has ended, and `new` is firing."""
    site = unserved
    site.public = f"https://127.0.0.1:{site.ports['hidden']}"
    site.stop()
    site.with_console(site.public)
    activate(site.config("tank"), small_bundle)
    rows = small_plant(900, 1)
    rows.values[300:360, 1] += 4
    rows.values[840:, 1] += 5
    site.waiting["tank"].append(rows)
    site.start(site.public)
    wait_until(lambda: len({body["id"] for body in site.receiver.accepted}) == 2, "both alerts")
    site.old, site.new = alerts.list_alerts(site.config("tank"))
    return site


@pytest.fixture(scope="module")
def browser():
    installed("chromium")
    with chromium() as browser:
        expect.set_options(timeout=60_000)
        yield browser


@pytest.fixture
def visit(browser, site):
    """Opens a page as a new person. It fails if one throws, runs markup or leaves the proxy."""
    trouble, pages = [], []

    def signed_in(path, token):
        pages.append(page := browser.new_page(ignore_https_errors=True, timezone_id="Asia/Kolkata"))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda sent: site.public in sent.url or trouble.append(sent.url))
        page.goto(f"{site.public}/plants/tank{path}")
        fill(page, Token=token)
        return page

    yield signed_in
    for page in pages:
        assert page.locator("img").count() == 0
        page.close()
    assert trouble == []


def fill(page, button=None, **fields):
    if button:
        page.get_by_role("button", name=button).click()
    for label, text in fields.items():
        page.locator("dialog").get_by_label(label.replace("_", " ")).fill(text)
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_have_count(0)


def test_with_its_address_set_no_proxy_is_trusted_and_each_carries_a_token(site):
    bearer = {"Authorization": f"Bearer {site.token('scraper', '--read-only')}"}
    for proxy in PROXIES:
        assert site.status(proxy, "/metrics") == 401
        assert site.status(proxy, "/metrics", **bearer) == 200
        assert site.status(proxy, "/metrics", Origin="https://other.example", **bearer) == 403
    notice = site.receiver.accepted[-1]
    assert notice["url"] == f"{site.public}/plants/tank/alerts/{site.new.id}"
    assert notice["similar"]["id"] == site.old.id


def test_two_people_write_up_an_alert_and_a_revoked_one_is_signed_out(site, visit):
    ann = visit(f"/alerts/{site.old.id}", site.token("Ann"))
    expect(ann.get_by_text("No earlier alert looks like this one.")).to_be_visible()
    fill(ann, "Cause and work order", Cause=MARKUP, Work_order="WO-7")
    fill(ann, "Add a note", Note="cleared by hand")
    expect(ann.locator(".facts")).to_have_text(f"Cause{MARKUP}Work orderWO-7")

    bob = visit(f"/alerts/{site.new.id}", site.token("Bob"))
    match = bob.get_by_role("link", name="alike")
    expect(match).to_contain_text(f"Cause{MARKUP}Work orderWO-7Anncleared by hand")
    expect(match).to_contain_text("2024-10-04 02:0")  # on the plant's clocks
    site.run("ack", site.new.id, "--author", "Cy")
    fill(bob, "Take it on", Note="valve shut, on my way")
    expect(bob.locator(".card", has_text="Add a note")).to_contain_text("valve shut, on my way")
    with reading(site.config("tank")) as db:
        assert [each.author for each in journal.entries(db)] == [*["Ann"] * 3, "Cy", "Bob"]

    site.run("tokens", "revoke", "Bob")
    expect(bob.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(bob.locator("nav")).not_to_contain_text("Bob")


def test_the_handover_page_is_the_report_and_a_reader_can_change_nothing(site, visit, tmp_path):
    page = visit("/handover", site.token("Eve", "--read-only"))
    page.set_viewport_size({"width": 375, "height": 700})
    expect(page.locator("nav")).to_contain_text("Eve · read-only")
    expect(page.locator("#stands")).to_contain_text(site.new.id)
    expect(page.locator("#fired")).to_contain_text("No stored alert.")
    span = {"From": "2024-10-04T02:00", "To": "2024-10-04T02:20"}
    for label, time in span.items():
        page.get_by_label(label, exact=True).fill(time)
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#fired")).to_contain_text(site.old.id)
    expect(page.locator("#watched")).to_contain_text("5m 1s, until 2024-10-04 02:20")
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    site.run("report", "--from", span["From"], "--to", span["To"], "--out", tmp_path / "r.html")
    saved, written = (path.read_text() for path in (download.value.path(), tmp_path / "r.html"))
    assert saved.partition("Made at")[0] == written.partition("Made at")[0]

    page.locator("#fired").get_by_role("link").click()
    page.get_by_role("button", name="Real fault").click()
    expect(page.get_by_role("alert")).to_contain_text("read-only")
