import asyncio
import hashlib
import logging
import socket
import sqlite3
import threading
from contextlib import closing
from urllib.parse import quote

import aiohttp
import pytest
from yarl import URL

from bot.service.record.moment import open_record
from bot.web import viewer as web_viewer
from bot.web.access import Access
from bot.web.pages import ROUTES
from bot.web.replies import Reply
from bot.web.server import serve_viewer
from engine.errors import UserError
from tests.rigs import RunningDesk, stand_ins
from tests.waiting import eventually

TOKEN = "a-long+random/token"


async def test_only_local_host_names_are_answered(client):
    for host, status in {
        "localhost:8000": 200,
        "[::1]:60050": 200,
        "other.example": 403,
        "localhost.other.example": 403,
        "127.0.0.1.other.example:60050": 403,
        "other.example@localhost": 403,
    }.items():
        for path in ("/", "/static/viewer.css"):
            assert (await client.get(path, headers={"Host": host})).status == status, host


async def test_nothing_is_served_by_path(client):
    for path in (
        "/dump/data/signaldesk.db",
        "/dumps/../data/signaldesk.db",
        "/dumps/..%2fdata%2fsignaldesk.db",
        "/images/%2e%2e/data/signaldesk.db",
        "/static/../server.py",
        "/static/",
        "/agents/..%2f..%2fdump",
        "/trades/%00",
        "/dumps/99999999999999999999999",
        *("/dumps/999", "/ticks/999", "/agents/demo/sessions/9", f"/images/{'0' * 32}.png"),
    ):
        assert (await client.get(URL(path, encoded=True))).status == 404, path


async def test_a_stored_prompt_is_not_served_as_an_image(client, demo_home, clock):
    with open_record(demo_home, clock, None) as record:
        prompt, image = record.ticks.get(1).system_prompt, record.posts.version(2).images[0]

    assert (await client.get(f"/images/{prompt[:32]}.png")).status == 404
    assert (await client.get(f"/images/{image[:32]}.png")).content_type == "image/png"


async def test_it_is_read_only(client, demo_home, clock):
    for method in ("POST", "PUT", "DELETE", "PATCH", "OPTIONS"):
        assert (await client.request(method, "/trades/T1")).status == 405
    with open_record(demo_home, clock, None) as record, pytest.raises(sqlite3.OperationalError):
        record.db.execute("DELETE FROM dumps")


async def test_every_answer_carries_the_content_policy(client):
    for path, host in (("/", "localhost"), ("/nothing", "localhost"), ("/", "other.example")):
        policy = (await client.get(path, headers={"Host": host})).headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy


async def test_a_token_guards_every_page_and_becomes_a_cookie(demo_home):
    async with (
        serve_viewer(demo_home, Access(token=TOKEN)) as url,
        aiohttp.ClientSession(url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as client,
    ):
        for path in ("/", "/dumps/1", "/ticks/1.json", "/static/viewer.css", "/?token=wrong", "/?token=ü"):
            assert (await client.get(path)).status == 401
        assert (await client.get("/", headers={"Authorization": f"Bearer {TOKEN}"})).status == 200

        landed = await client.get(URL(f"/dumps?agent=demo&token={TOKEN}", encoded=True))

        assert (landed.status, landed.url.path_qs) == (200, "/dumps?agent=demo")
        cookie = landed.history[0].headers["Set-Cookie"]
        assert "HttpOnly" in cookie and TOKEN not in cookie
        assert (await client.get("/trades/T1")).status == 200
        moved = await client.get(URL(f"{url}//elsewhere?token={TOKEN}", encoded=True), allow_redirects=False)
        assert moved.headers["Location"] == "/elsewhere"


@pytest.mark.parametrize("token", ["a&b=c", "50%41%zz%ff", "é #&%+;"])
async def test_any_token_works_in_the_field_and_in_an_address(demo_home, token):
    async with serve_viewer(demo_home, Access(token=token)) as url, aiohttp.ClientSession(url) as client:
        asked = await client.get("/trades?coin=BTC")
        assert asked.status == 401 and 'action="/trades?coin=BTC"' in await asked.text()
        refused = await client.post("/trades", data={"token": token[:-1]})
        assert refused.status == 401 and "not this viewer" in await refused.text()

        answers = [await client.post("/trades?coin=BTC", data={"token": token}, allow_redirects=False)]
        for spelling in [quote(token, safe=""), *([] if "#" in token else [token])]:
            address = URL(f"/trades?coin=BTC&token={spelling}", encoded=True)
            answers.append(await client.get(address, allow_redirects=False))

        assert {(one.status, one.headers["Location"]) for one in answers} == {(303, "/trades?coin=BTC")}


async def test_two_viewers_on_one_host_keep_their_own_cookies(demo_home):
    async with (
        serve_viewer(demo_home, Access(token="first")) as first,
        serve_viewer(demo_home, Access(token="second")) as second,
        aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as client,
    ):
        await client.get(f"{first}/?token=first")
        assert (await client.get(second)).status == 401
        await client.get(f"{second}/?token=second")
        assert [(await client.get(url)).status for url in (first, second)] == [200, 200]


async def test_a_cookie_of_the_first_release_still_signs_in(demo_home):
    cookie = {"Cookie": f"signaldesk={hashlib.sha256(TOKEN.encode()).hexdigest()}"}
    async with serve_viewer(demo_home, Access(token=TOKEN)) as url, aiohttp.ClientSession(url) as client:
        assert (await client.get("/", headers=cookie)).status == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "desk.invalid"])
def test_a_host_beyond_loopback_needs_a_token(host):
    with pytest.raises(UserError, match="SIGNALDESK_WEB_TOKEN"):
        Access(host)
    assert Access(host, token=TOKEN).host == host


async def test_a_viewer_that_cannot_listen_says_so_once_and_returns(monkeypatch, caplog):
    with closing(socket.create_server(("127.0.0.1", 0))) as taken:
        async with stand_ins(monkeypatch), RunningDesk() as rig:
            settings = rig.desk.settings
            for change, fix in (
                ({"signaldesk_web_port": taken.getsockname()[1]}, "SIGNALDESK_WEB_PORT"),
                ({"signaldesk_web_host": "desk.invalid"}, "SIGNALDESK_WEB_TOKEN"),
            ):
                caplog.clear()
                rig.desk.settings = settings.model_copy(update=change)
                await web_viewer.run(rig.desk)
                (said,) = [one for one in caplog.records if one.name == web_viewer.log.name]
                assert said.levelno == logging.WARNING and fix in said.getMessage()


async def test_a_slow_page_holds_up_neither_the_loop_nor_other_pages(demo_home, monkeypatch):
    began, released = threading.Event(), threading.Event()

    def slow(record, ask):
        began.set()
        return Reply(b"released" if released.wait(20) else b"timed out")

    monkeypatch.setitem(ROUTES, "/slow", slow)
    async with serve_viewer(demo_home, Access()) as url, aiohttp.ClientSession(url) as client:
        waiting = asyncio.ensure_future(client.get("/slow"))
        await eventually(began.is_set)
        assert (await client.get("/")).status == 200
        released.set()
        assert await (await waiting).text() == "released"
