import asyncio
from collections import Counter
from contextlib import AsyncExitStack, closing

import aiohttp
import pytest
from aiohttp import HttpVersion10, web
from aiohttp.test_utils import make_mocked_request

from ntlstream.config.http import HttpSettings
from ntlstream.console import access
from ntlstream.console.plant import PlantHandle
from ntlstream.console.roster import Absent, Roster
from ntlstream.console.server import Console
from ntlstream.store import journal
from ntlstream.store.database import reading
from ntlstream.store.tokens import Tokens
from ntlstream.store.vitals import Vitals
from tests.stored import commit, firing, made_up_step


@pytest.mark.parametrize(
    ("settings", "request_"),
    [
        ({"listen": "0.0.0.0:1"}, {}),
        ({"url": "https://plant.example"}, {}),
        ({"url": "https://localhost:1"}, {}),
        ({"url": "http://localhost:8080"}, {}),
        ({}, {"version": HttpVersion10}),
        ({}, {"headers": {"Host": "localhost", "X-Forwarded-Proto": "https"}}),
    ],
)
async def test_beyond_loopback_or_behind_a_proxy_reading_needs_a_token(
    settings, request_, tmp_path
):
    async def admit(settings, token="", **parts):
        headers = parts.pop("headers", {"Host": "127.0.0.1:1"}) | {
            "Authorization": f"Bearer {token}"
        }
        request = make_mocked_request("GET", "/", headers, **parts)
        await access.admit(
            request, HttpSettings(**{"listen": "127.0.0.1:1"} | settings), "token", Tokens(tmp_path)
        )

    await admit({})
    await admit({"url": "http://localhost:1"})
    await admit(settings, "token", **request_)
    with pytest.raises(web.HTTPUnauthorized):
        await admit(settings, **request_)


class Workers:
    """Two consoles that share a folder, as a group's do. Requests go to the other one."""

    rows_by_status = rejections = Counter[str]()

    def __init__(self, config, shared):
        self.config, self.tokens = config, Tokens.within(shared)
        self.owner, self.other = (
            Console(HttpSettings(listen="127.0.0.1:0"), shared, self.tokens) for _ in "ab"
        )

    def vitals(self):
        return Vitals(0, "ok")

    async def ask(self, path, token, body=None):
        url, headers = f"{self.other.url}/api{path}", {"Authorization": f"Bearer {token}"}
        async with aiohttp.request(
            "GET" if body is None else "POST", url, json=body, headers=headers
        ) as got:
            return got.status, await got.json()

    async def note(self, token, **more):
        return await self.ask("/plants/intake/alerts/a1/notes", token, {"note": "seen"} | more)

    def authors(self):
        with reading(self.config) as db:
            return [each.author for each in journal.entries(db)]


@pytest.fixture
async def workers(intake, tmp_path):
    commit(intake, made_up_step(notices=[firing()]))
    workers = Workers(intake, tmp_path)
    rosters = {
        workers.owner: Roster({"intake": PlantHandle(intake, workers, {})}),
        workers.other: Roster(
            absent={"intake": Absent("intake", "elsewhere", "", workers.owner.url)}
        ),
    }
    async with AsyncExitStack() as stack:
        for console, roster in rosters.items():
            await stack.enter_async_context(stack.enter_context(closing(console)).serving(roster))
        yield workers


async def test_the_journals_names_are_true_also_through_another_worker(workers):
    await workers.note(workers.owner.token, author="day shift")
    ann = workers.tokens.add("Ann", "operator")
    await workers.note(ann)
    await workers.note(ann, author="Bob")
    for claimed in ("Ann", "\N{CYRILLIC CAPITAL LETTER A}nn"):
        await workers.note(workers.owner.token, author=claimed)
    assert (await workers.note(workers.owner.token))[0] == 400
    marked = ["shared token (Ann)", "shared token (\N{CYRILLIC CAPITAL LETTER A}nn)"]
    assert workers.authors() == ["day shift", "Ann", "Ann", *marked]
    silence = {"author": "Bob", "duration": "1h", "reason": "work"}
    assert (await workers.ask("/plants/intake/silences", ann, silence))[1]["author"] == "Ann"


async def test_a_read_only_token_reads_and_no_route_lets_it_change_anything(workers):
    eve = workers.tokens.add("Eve", "read-only")
    assert await workers.ask("/token", eve, {}) == (200, {"name": "Eve", "role": "read-only"})
    assert (await workers.ask("/plants/intake/alerts/a1", eve))[1]["id"] == "a1"
    paths = (await workers.ask("/openapi.json", eve))[1]["paths"]
    changes = [path for path in paths if "post" in paths[path] and path != "/api/token"]
    assert len(changes) > 5
    for path in changes:
        filled = "/".join(
            "1" if "{" in part else part for part in path.replace("{plant}", "intake").split("/")
        )
        assert (await workers.ask(filled.removeprefix("/api"), eve, {}))[0] == 403


async def test_a_revoked_token_is_refused_from_the_next_request(workers):
    ann = workers.tokens.add("Ann", "operator")
    assert (await workers.note(ann))[0] == 200
    workers.tokens.revoke("ann")
    again = workers.tokens.add("Ann", "operator")
    for status, answer in await asyncio.gather(workers.note(ann), workers.ask("/plants", ann)):
        assert (status, "revoked" in answer["error"]) == (401, True)
    assert (await workers.note(again[:-1]))[0] == 401
    (stored, *_) = workers.tokens.folder.iterdir()
    assert (await workers.note(stored.stem))[0] == 401
    assert (await workers.note(again))[0] == 200
    assert workers.authors() == ["Ann", "Ann"]
