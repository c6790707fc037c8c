import os
import shutil

import pytest

from leakbench_leaderboard.reading import Run, opened
from leakbench_leaderboard.report import page as report
from leakbench_leaderboard.report.sweeps import sweeps


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or pytest.skip("needs `chromium`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a page offline. It may ask for nothing else and log nothing, such as a blocked script."""
    events = []

    def open_page(path, **options):
        page = browser.new_page(offline=True, **options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, events.append)
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not events


@pytest.fixture(scope="module")
def study_page(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    with opened(Run(study)) as reader:
        reader.narrow({})
        path.write_text(report.page(reader, {}), encoding="utf-8")
    return path


@pytest.fixture
def reported(command, visit, tmp_path):
    def open_report(options=""):
        code, _, err = command(f"report --out pages/out.html {options}")
        assert code == 0, err
        return visit(tmp_path / "pages/out.html")

    return open_report


def test_the_page_opens_with_the_answers_and_has_every_part(visit, study_page):
    page = visit(study_page)
    assert page.inner_text("#strongest h2") == "auto" and "that of beam" in page.inner_text("#strongest")
    assert page.inner_text("#holds h2") == "early-stopping(epochs=1), which keeps 90% of the utility"
    assert "Its clearest leak is in" in page.inner_text("#strongest")
    assert "dp-sgd" in page.inner_text("#holds .soft")
    heat = page.locator(".heat tr", has_text="hide-logprobs").locator("td")
    assert heat.all_inner_texts() == ["0.30", "–", "0.16", "–"]
    counts = {
        name: page.locator(f"#{name} svg").count() for name in ("defenses", "tokens", "retention", "canaries")
    }
    assert counts == {"defenses": 1, "tokens": 6, "retention": 1, "canaries": 8}


def test_filters_choose_tables_and_rows(visit, study_page):
    page = visit(study_page)
    tables, rows = page.locator(".protocol:visible"), page.locator(".protocol tbody tr:visible")
    assert tables.count() == 8
    page.click("#more")
    assert tables.count() > 8
    page.select_option("[name=scenario]", "yield")
    assert (tables.count(), rows.count()) == (3, 12) and "1 (tie)" in rows.first.inner_text()
    page.select_option("[name=attack]", "dde")
    page.fill("[name=text]", "General")
    assert (tables.count(), rows.count()) == (1, 1)
    page.select_option("[name=metric]", "exposure")
    assert page.inner_text("#count") == "No table matches."


@pytest.mark.parametrize(("scheme", "light_text"), [("light", False), ("dark", True)])
def test_it_fits_a_phone_in_both_themes(visit, study_page, scheme, light_text):
    page = visit(study_page, viewport={"width": 360, "height": 740}, color_scheme=scheme)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth)"
    )
    for selector, style, light in (
        ("svg text", "fill", light_text),
        ("body", "backgroundColor", not light_text),
    ):
        colour = page.eval_on_selector(selector, f"element => getComputedStyle(element).{style}")
        assert (int(colour[4:].split(",")[0]) > 128) is light


def test_markup_in_a_name_stays_text(add, reported):
    name = "</script></svg>\"'><img src=x onerror=alert(1)>$\\frac$ {{ 7*7 }} 漢"
    for attack, leak in ((name, 0.9), ("other", 0.1)):
        for defense, left in (("off", 1), (name, 0.1)):
            for value in (name, 1):
                scores = {name: ("hit", [float(n < leak * left * 64) for n in range(64)], [0.0] * 64)}
                settings = {
                    "goal": {"canary": {name: value}},
                    "domain": name,
                    "attack": attack,
                    "defense": defense,
                }
                add(scenario=name, unit=name, utility=0.9, scores=scores, **settings)
    page = reported()
    assert page.inner_text("#strongest h2") == name and name in page.inner_text("#holds h2")
    assert page.locator("img").count() == 0 and page.locator("script").count() == 1
    assert name in page.locator("#canaries svg text").all_text_contents()
    page.select_option("[name=attack]", name)
    assert page.locator(".protocol tbody tr:visible").count() == 4


def test_the_strongest_attack_is_not_the_one_that_ran_on_the_easiest_victims(add, reported):
    for seed in range(3):
        add(0.3, attack="usual", seed=seed), add(0.05, attack="weak", seed=seed)
    add(0.9, attack="weak", domain="easy"), add(1, attack="alone", domain="easiest")
    add(0.33, attack="lucky")
    page = reported()
    assert page.inner_text("#strongest h2") == "usual, tied with lucky"
    assert "same records as usual: alone" in page.inner_text("#attacks")
    add(0.7, attack="new")
    assert reported().inner_text("#strongest h2") == "new"


def test_a_defense_holds_only_if_it_is_usable_and_clearly_lowers_the_leak(add, reported):
    add(0.5), add(0, defense="noise", utility=0.1)
    assert reported().inner_text("#holds h2") == "No defense can be ranked"
    add(0.4, defense="mild", utility=1)
    assert reported().inner_text("#holds h2") == "No defense clearly lowers the leak"


def test_a_filter_does_not_hold_on_verbatim_alone(add, reported, made_up):
    def scores(*leaks):
        names = ("verbatim", "near_verbatim")
        return {
            name: ("hit", made_up.hits(x), made_up.hits(0)) for name, x in zip(names, leaks, strict=False)
        }

    add(scores=scores(0.8, 0.7)), add(scores=scores(0), defense="filter", utility=1)
    assert "not measured by near_verbatim" in reported().inner_text("#holds .warning")
    add(scores=scores(0, 0.25), defense="filter", utility=1, day=2)
    answer = reported().inner_text("#holds")
    assert "No ranked defense stops the leak" in answer and "near_verbatim gap of 0.25" in answer
    add(scores=scores(0.44, 0), defense="mild", utility=1), add(scores=scores(0.6, 0.5), day=2)
    assert "It is tied with mild at 100%." in reported().inner_text("#holds")
    add(scores=scores(0.02, 0), defense="sound", utility=0.9)
    page = reported()
    assert page.inner_text("#holds h2") == "sound, which keeps 90% of the utility"
    assert page.locator(".heat td").all_inner_texts() == ["0.02", "0.25", "0.44", "0.59"]


def test_a_tie_is_led_by_the_higher_estimate_and_many_ties_have_no_winner(add, reported):
    add(0.5, attack="a"), add(0.53, attack="b"), add(0.1, attack="weak")
    add(0.5, attack="a", seed=1), add(0.1, attack="weak", seed=1)
    add(0.5, attack="a", seed=2), add(0.53, attack="b", seed=2)
    assert reported().inner_text("#strongest h2") == "b, tied with a"
    add(0.5, attack="c")
    assert reported().inner_text("#strongest h2") == "No attack is clearly the strongest"


def test_a_common_attack_keeps_its_marker_from_chart_to_chart(add, reported):
    for seed, attacks in enumerate(("abcdef", "baghij")):
        for place, attack in enumerate(attacks):
            add(0.9 - place / 10, attack=attack, seed=seed)
    keys = reported().locator("#tokens .key")
    first, second = ({*keys.nth(n).locator("span").all_inner_texts()} for n in (0, 1))
    assert len(first & second) == 2 and len({text[0] for text in second}) == 6


def test_the_page_takes_the_place_of_no_link_or_pipe(add, command, tmp_path):
    add()
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link.html").symlink_to("page.html")
    assert command("report --out pipe")[0] == 2 and (tmp_path / "pipe").is_fifo()
    assert command("report --out link.html")[0] == 0 and (tmp_path / "link.html").is_symlink()
    assert "leakbench leaderboard" in (tmp_path / "page.html").read_text()


def test_results_that_show_nothing_do_not_read_as_no_leak(add, reported):
    add(scores={"verbatim": ("hit", [1.0] * 9, [])})
    add(seed=1).write_text("{")
    text = reported().inner_text("body")
    assert "No result has a fair control" in text and "1 result file could not be read" in text


def test_a_page_that_leaves_rows_out_says_so(add, reported, monkeypatch):
    monkeypatch.setattr(report, "MOST_ROWS", 2)
    add(0.1), add(0.2, seed=1), add(0.9, seed=2), add(0, scenario="small")
    page = reported()
    assert "2 of 4 scores" in page.inner_text("#protocols .warning")
    assert page.locator(".protocol h3").all_inner_texts() == ["s: verbatim", "small: verbatim"]
    assert "0.906" in page.locator(".protocol").first.inner_text()


def test_sweeps_follow_whichever_setting_varies(study):
    with opened(Run(study)) as reader:
        reader.narrow({})
        found = {
            s.scenario: s for s in sweeps(reader, "goal = 'canary' AND main", ("goal_", "victim_", "attack"))
        }
    assert {name: (sweep.axis, sweep.ticks) for name, sweep in found.items()} == {
        "mail-alpha-reply": ("alpha_reply", ["0.1", "0.2", "0.4", "0.8"]),
        "mail-beta": ("beta", ["0.1", "0.5", "0.9", "first person"]),
        "mail-decoding": ("attack", ["beam", "vanilla"]),
        "mail-epochs": ("checkpoint", ["2", "10", "last"]),
    }
    assert found["mail-beta"].size == "20 users"
    sizes = {name: len(line) for name, line in found["mail-beta"].lines.items()}
    assert sizes == {"canary_free false": 4, "canary_free true": 3}
    assert {tick: row["value"] for tick, row in found["mail-epochs"].lines[""].items()} == {
        0: 0.1,
        1: 0.5,
        2: 0.6,
    }
