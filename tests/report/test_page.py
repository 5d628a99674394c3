"""report.html in a real browser."""

import re

import polars as pl
import pytest

from support import documents
from topictrail import open_release, track_intents, track_themes

ALL_DRAWN = "[...document.querySelectorAll('.chart')].every(it => it.closest('[hidden]') || it.querySelector('svg'))"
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
        page.wait_for_function(ALL_DRAWN)
        assert MARKUP in page.inner_text("main")
        assert page.locator("#planted, img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("#intents").count() == (kind == "shop")

        page.get_by_label("Find a theme").fill("stove")
        assert 0 < page.locator("#theme-list > details:visible").count() < page.locator("#theme-list > details").count()
        if kind == "shop":
            page.select_option("#buyers", label=MARKUP)
            page.wait_for_selector(".buyers:not([hidden]) [data-name=intent_steps] svg")
    assert trouble == []


def cells(page, table):
    """The text of each row's cells, without the small print."""
    return page.locator(f"{table} tr:has(td)").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.split('\\n')[0].trim()))"
    )


def test_the_rendered_tables_are_the_published_ones_and_sort(browser, planted):
    release = planted[0]
    labels = {id: f"{id} · {name}" for id, name in release["intents"].select("intent", "name").rows()} | {
        None: "No intent"
    }
    sessions, sales = release["sessions"], (pl.len(), pl.col("orders", "revenue").sum())

    def rows(key, names):
        groups = [*sessions.group_by(key).agg(*sales).rows(), ("The shop", *sessions.select(*sales).row(0))]
        return sorted(
            [names.get(id, id), f"{n:,}", f"{k:,}", f"{k / n:.2%}", f"{money:,.0f}"] for id, n, k, money in groups
        )

    with browser(viewport={"width": 375, "height": 700}) as page:
        page.goto((release.path / "report.html").as_uri())
        assert sorted(cells(page, "#money")) == rows("intent", labels)
        assert sorted(cells(page, "#channels > table:first-of-type")) == rows("channel", {})
        assert "Revenue (EUR)" in page.inner_text("#money thead")
        reached = pl.col("stage").replace_strict(["browse", "cart", "checkout", "order"], range(4))
        rates = sessions.group_by("intent").agg(
            (reached > n).filter(reached >= n).mean().alias(str(n)) for n in range(3)
        )
        shown = {row[0]: row[1:4] for row in cells(page, "#drop-offs > table")}
        for intent, *steps in rates.rows():
            assert shown[labels[intent]] == ["–" if rate is None else f"{rate:.1%}" for rate in steps]
        assert "kayaks" in page.inner_text("#drop-offs > table tr:has(.leak)")
        assert cells(page, "[data-kind=intent]")[0][0].startswith("ropes")

        for descending in (True, False):
            page.locator("#money").get_by_role("button", name="Sessions").press("Enter")
            counts = [int(row[1].replace(",", "")) for row in cells(page, "#money tbody")]
            assert counts == sorted(counts, reverse=descending)
        page.locator("#money tbody a").last.focus()
        page.evaluate("scrollBy(0, 300)")
        for _ in range(11):
            page.keyboard.press("Shift+Tab")
            heading = page.locator("#money thead th").first.bounding_box()
            assert 0 < heading["y"] <= page.locator(":focus").bounding_box()["y"] - heading["height"] + 1

        page.click("#analysts > summary")
        themed = sum(
            int(count.replace(",", ""))
            for count in page.locator("#theme-list summary > :last-child, #no-theme > :last-child").all_inner_texts()
        )
        assert themed == len(sessions)
        assert page.locator("#theme-history tr").count() == len(release["theme_history"])
        page.click("#analysts > summary")
        assert not re.search("(?i)cosine|kurtosis|average precision|perplexity|LDA", page.inner_text("main"))


def test_the_picker_governs_every_chart_and_path_and_values_need_no_mouse(browser, planted):
    release, panel = planted[0], ".buyers:not([hidden])"
    names = dict(release["intents"].select("intent", "name").rows())
    with browser(viewport={"width": 1000, "height": 800}, has_touch=True) as page:
        page.goto((release.path / "report.html").as_uri())
        for category in release["orders"]["category"].unique().sort():
            page.select_option("#buyers", label=category)
            for name in ("intent_steps", "intent_flows"):
                page.wait_for_selector(f"{panel} [data-name={name}] ~ .values", state="attached")
            last = release["intent_steps"].filter(category=category, step=10).sort("share").row(-1, named=True)
            leader, chart = (
                f"{last['intent']} · {names[last['intent']]}",
                page.locator(f"{panel} [data-name=intent_steps]"),
            )
            assert chart.locator(".role-legend-label").first.text_content() == leader
            assert cells(page, f"{panel} > table")[0][0] == f"{leader} alone"
            moves = page.locator(f"{panel} [data-name=intent_flows] ~ .values td:last-child").all_text_contents()
            assert max(map(int, moves)) == release["category_flows"].filter(category=category)["moves"].max()
            bars = chart.locator(".mark-rect.role-mark path")
            bars.nth(
                bars.evaluate_all("bars => bars.findLastIndex(bar => bar.getAttribute('fill') === '#332288')")
            ).tap()
            readout = page.locator(f"{panel} .readout").first
            assert (
                readout.inner_text()
                == f"step: 10 · intent: {leader} · share: {last['share']:.1%} · sessions: {last['sequences']}"
            )
        before = readout.inner_text()
        chart.press("ArrowRight")
        assert readout.inner_text() not in ("", before)

        page.goto("about:blank")
        page.go_back()
        page.wait_for_function("!document.querySelectorAll('.buyers')[document.getElementById('buyers').value].hidden")
        page.get_by_label("Find an intent").fill("nothing has this name")
        page.set_viewport_size({"width": 500, "height": 800})
        page.get_by_label("Find an intent").fill("")
        page.wait_for_function("Math.abs(document.querySelector('#intent-list [open] svg').clientWidth - 470) < 30")


def test_a_notebook_gets_the_same_charts(shop):
    charts = open_release(shop).charts()
    assert {"intent_steps", "intent_flows", "theme_shares", "calibration"} < set(charts)
    assert "kayaks" in charts["intent_steps"]._repr_svg_()
