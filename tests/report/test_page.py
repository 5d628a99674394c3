"""report.html in a real browser."""

import polars as pl
import pytest

from support import documents
from topictrail import open_release, track_intents, track_themes

MARKUP = "<img src=x onerror=alert(1)></script><b id=planted>"


@pytest.fixture(scope="module")
def marked_up(server, events, tmp_path_factory):
    folder, escaped = tmp_path_factory.mktemp("markup"), "".join(f"%{byte:02X}" for byte in MARKUP.encode())
    events.with_columns(
        pl.col("category").replace("tents", MARKUP), pl.col("url").str.replace_all("kayaks", escaped)
    ).write_parquet(folder / "e.parquet")
    texts = pl.concat([documents("tents", 30), documents("stoves", 30)]).with_columns(
        id=MARKUP + pl.col("id"), text=MARKUP + pl.col("text")
    )
    texts.write_parquet(folder / "d.parquet")
    return {
        "shop": track_intents(folder / "e.parquet", folder / "shop", intents=5, themes=5),
        "documents": track_themes(folder / "d.parquet", folder / "texts", themes=2),
    }


@pytest.mark.parametrize(("kind", "width"), [("shop", 1200), ("shop", 375), ("documents", 375)])
def test_the_report_works_offline_and_shows_markup_as_text(browser, marked_up, kind, width):
    report, trouble = marked_up[kind].path / "report.html", []
    assert report.stat().st_size < 5_000_000
    with browser(viewport={"width": width, "height": 800}) as page:
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda request: request.url != report.as_uri() and trouble.append(request.url))
        for event in ("pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.goto(report.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        page.wait_for_function("[...document.querySelectorAll('.chart')].every(chart => chart.querySelector('svg'))")
        assert MARKUP in page.inner_text("main")
        assert page.locator("#planted, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("#intents").count() == (kind == "shop")

        page.get_by_label("Find a theme").fill("stove")
        assert 0 < page.locator("#theme-list > details:visible").count() < page.locator("#theme-list > details").count()
        if kind == "shop":
            chart = page.locator("[data-name=intent_steps]")
            before = chart.inner_html()
            page.select_option("#buyers", MARKUP)
            page.wait_for_timeout(300)
            assert chart.inner_html() != before
            max(chart.locator(".mark-rect path").all(), key=lambda bar: bar.bounding_box()["height"]).hover()
            assert "intent" in page.inner_text("#vg-tooltip-element")
    assert trouble == []


def test_a_notebook_gets_the_same_charts(shop):
    charts = open_release(shop).charts()
    assert {"intent_steps", "intent_flows", "theme_shares", "calibration"} < set(charts)
    assert "kayaks" in charts["intent_steps"]._repr_svg_()
