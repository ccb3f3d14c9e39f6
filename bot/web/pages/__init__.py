"""Every address of the viewer. A page is a function of the record and the request, and a template."""

from bot.web.pages import agents, channels, dumps, sessions, trades, verdicts
from bot.web.replies import Page

_NUMBER = "[0-9]{1,18}"

ROUTES: dict[str, Page] = {
    "/": agents.overview,
    "/agents/{agent}": agents.agent,
    f"/agents/{{agent}}/sessions/{{number:{_NUMBER}}}": sessions.session,
    f"/ticks/{{id:{_NUMBER}}}": sessions.tick,
    f"/ticks/{{id:{_NUMBER}}}.json": sessions.tick_json,
    "/trades": trades.trades,
    "/trades.csv": trades.trades_file,
    "/trades/{id}": trades.trade,
    "/verdicts": verdicts.verdicts,
    "/verdicts/{id}": verdicts.verdict,
    "/dumps": dumps.dumps,
    f"/dumps/{{id:{_NUMBER}}}": dumps.dump,
    "/images/{id:[0-9a-f]{32}}.png": dumps.image,
    f"/dumps/{{id:{_NUMBER}}}.md": dumps.dump_text,
    "/agents/{agent}/journal": sessions.journal,
    "/channels": channels.channels,
    f"/channels/{{id:-?{_NUMBER}}}": channels.channel,
    f"/channels/{{id:-?{_NUMBER}}}/{{number:{_NUMBER}}}": channels.post,
    "/comparisons/{id}": verdicts.comparison,
    "/tunings/{id}": verdicts.tuning,
    "/side-by-side": verdicts.side_by_side,
}
