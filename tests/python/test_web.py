"""The web page, in Chromium, against a real server."""

import base64
import contextlib
import io
import json
import re
import shutil

import numpy as np
import pytest
from mock_hub import MockHub
from picture_files import saved, smooth_picture
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from serving import CHAT, PATIENCE_S, Server

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
both_widths = pytest.mark.parametrize("screen", [{}, PHONE], ids=["desktop", "phone"])
MARKDOWN = """## Plan
Some **bold**, *slanted* and `a<b` text, snake_case_name, 2 * 3 * 4.

3. First
   - inner
4. [Site](https://example.org/a_(b))

> Quoted

| Key | N |
|---|--:|
| x | 1 |

<img src=x onerror="alert(1)"> [run](javascript:alert(1)) ![far](https://example.org/p.png)

```python
if a < b:  # **note**
    print("</code>")"""

expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-proxy-server"]
        )


@pytest.fixture(scope="module")
def server(minnow, vision_bundle, image_bundle):
    # Whether `auto` drafts depends on the clock.
    with Server.driver(minnow, vision_bundle, image_bundle, draft="lookup") as running:
        yield running


class Visit:
    """A tab. `script` joins each chat request, to have the server write a given text."""

    def __init__(self, context, url):
        self.script = {"say": "Yes."}
        self.requests = []
        self.page = context.new_page()
        self.page.set_default_timeout(PATIENCE_S * 1000)
        self.page.route(f"**{CHAT}", self._add_script)
        self.page.goto(url)
        self.replies = self.page.locator(".assistant > .markdown")

    def _add_script(self, route):
        self.requests.append(route.request.post_data_json)
        route.continue_(post_data={**self.requests[-1], **self.script})

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def send(self, text, **script):
        self.script = script or self.script
        self.page.get_by_label("Message", exact=True).fill(text)
        self.button("Send").click()

    def ask(self, text, **script):
        count = self.replies.count()
        self.send(text, **script)
        expect(self.page.locator(".assistant .actions")).to_have_count(count + 1)

    def texts_sent(self):
        return [message["content"] for message in self.requests[-1]["messages"]]

    def attach(self, files):
        with self.page.expect_file_chooser() as chooser:
            self.button("Add file").click()
        chooser.value.set_files(
            [
                {"name": name, "mimeType": "text/plain", "buffer": data}
                for name, data in files.items()
            ]
        )

    def open_menu(self):
        if not self.button("New chat").is_visible():
            self.button("Menu").click()

    def from_menu(self, name):
        """Returns once a phone's menu has made way for a chat, or for a dialog."""
        self.open_menu()
        self.button(name).click()
        expect(self.page.locator("body:not(.menu-open), dialog[open]").first).to_be_visible()

    def export(self, title, form):
        """The file's name and its text."""
        self.open_menu()
        self.button(f"Options for {title}").click()
        with self.page.expect_download() as download:
            self.button(f"Export {form}").click()
        self.button("Close").click()
        return download.value.suggested_filename, download.value.path().read_text()

    def fits(self):
        """Whether nothing makes the page scroll sideways."""
        fits = "nodes => nodes.every(node => node.scrollWidth <= node.clientWidth)"
        return self.page.locator("html, #scroller, #composer, #context").evaluate_all(fits)


@pytest.fixture
def visit(browser, server):
    """Opens the page. It must throw nothing, keep its security policy and ask no other host."""
    faults, contexts = [], []

    def open_page(url=server.url, path="", **options):
        context = browser.new_context(**options)
        contexts.append(context)
        own = (url, "data:", "blob:")
        context.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        context.on("weberror", lambda event: faults.append(event.error))
        context.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        return Visit(context, url + path)

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


def test_markdown_is_shown_and_markup_stays_text(visit):
    tab = visit(permissions=["clipboard-read", "clipboard-write"])
    tab.ask("<b>Hi</b>", say=MARKDOWN)
    reply = tab.replies.first
    shown = {"h4": "Plan", "strong": "bold", "em": "slanted", "p code": "a<b", "ol ul": "inner"}
    shown |= {"blockquote": "Quoted", "td.right": "1", ".comment": "# **note**"}
    for selector, text in shown.items():
        assert reply.locator(selector).all_text_contents() == [text]
    assert reply.locator("ol").get_attribute("start") == "3"
    links = reply.locator("a").evaluate_all("links => links.map(link => link.href)")
    assert links == ["https://example.org/a_(b)", "https://example.org/p.png"]
    assert tab.page.locator("#messages :is(img, b)").count() == 0
    assert '<img src=x onerror="alert(1)"> [run](javascript:alert(1))' in reply.text_content()
    reply.get_by_role("button", name="Copy").click()
    expect(tab.button("Copied")).to_be_visible()
    assert tab.page.evaluate("navigator.clipboard.readText()") == MARKDOWN.split("python\n")[1]
    expect(tab.page.locator(".stats")).to_contain_text("tokens/s")
    tab.ask("Again", say="round and " * 12)
    expect(tab.page.locator(".stats").last).to_contain_text("drafts accepted")

    render = """async texts => {
        const {renderMarkdown} = await import('./markdown.js');
        const node = document.createElement('div');
        return texts.map(text => (renderMarkdown(node, text), node.children.length));
    }"""
    odd = [">" * 3000, "- a " * 3000, "*a " * 3000, "[a](" * 3000, "|\n|-", " - a\n- b\n1. c"]
    odd += ["$ a" * 3000, "\\(" * 3000, "$$\n" + "{" * 4000 + "\n$$", "\\begin{a}\n" * 300]
    assert all(tab.page.evaluate(render, [MARKDOWN[:n] for n in range(1, len(MARKDOWN))] + odd))


AS_WRITTEN = [
    r"Open \\server\share\_old_\*.txt or C:\Users\.config\ now",
    r"Match \d+\.\d+\s*\*\$ and \{x\}, or 2**3 + 4**2",
    "It costs $5 and $10, $5-$10, $5/$6, US$7 or 8$, and $1,000.50 ($2).",
    "From $5 to 10$. Pay 5 $ + 10 $ now, $ 5 or $ 6.",
    "价格是$5,不是十$。",
    "Run $HOME/$USER, ${A}/${B} or $PATH:$(pwd); rated $$ or $$$",
    r"See \[1\], \(\nosuch{x}\), \(\def\a{b}\a\) and $x^{2$",
    "$$\n- x^{\n\n* y\n$$",
]
# Each with the elements that it must have, and the characters that it shows.
FORMULAS = {
    r"So \(a_1 *b* c_j\) holds": ("msub", "a1∗b∗cj"),
    r"Half is $\frac{1}{2}$, for $5": ("mfrac", "12"),
    "Then $2x + 3y$.": ("mn", "2x+3y"),
    "Then $ x^2 = 4 $ and so": ("msup", "x2=4"),
    r"**Sets $\mathbb{R}, \mathbf{v1}, \mathcal{LA}, \boldsymbol{\omega}$**": ("mi", "ℝ,𝐯𝟏,ℒ𝒜,𝝎"),
    r"It is \[\sqrt{b_2}\] here": ("[display=block] msqrt", "b2"),
    "Thus\n\\[\na\n- b\n\\]\nends": ("[display=block]", "a−b"),
    "Thus $$\nx = 1\n$$\nends": ("[display=block]", "x=1"),
    "1. Step\n   $$\\begin{aligned}\n   x &= 1 \\\\\n   - y &= 2\n   \\end{aligned}$$": (
        "mtable",
        "x=1−y=2",
    ),
    "\\begin{pmatrix}\n- x\n\\end{pmatrix}": ("mtable", "(−x)"),
    r"$$a \\ b$$": ("mtr + mtr", "ab"),
    "```math\n\\pmb{x}\n```": ("mi", "𝒙"),
    r"$\text{<img src=x>}$": ("mtext", "<img\xa0src=x>"),
}


def test_backslashes_and_prices_stay_as_written(visit):
    tab = visit()
    tab.ask("Hi", say="\n\n".join([*AS_WRITTEN, "**$5** or *$6*, `\\n` and `$x$`"]))
    assert tab.replies.locator("p").all_text_contents()[:-1] == AS_WRITTEN
    spans = tab.replies.locator("strong, em, code").all_text_contents()
    assert spans == ["$5", "$6", "\\n", "$x$"]


@both_widths
def test_formulas_become_mathml(visit, screen):
    tab = visit(**screen)
    wide = "+".join(f"x_{{{n}}}" for n in range(60))
    hostile = r"$\href{https://example.org}{a} \includegraphics{https://example.org/p.png}$"
    tab.ask("Hi", say="\n\n".join([*FORMULAS, f"${wide}$ $${wide}$$", hostile]))
    shown = tab.replies.locator(".math")
    expect(shown).to_have_count(len(FORMULAS) + 3)
    for index, (part, text) in enumerate(FORMULAS.values()):
        assert shown.nth(index).locator(part).count() > 0
        assert shown.nth(index).locator("semantics > :first-child").text_content() == text
    above, below = (n.bounding_box() for n in tab.replies.locator("mfrac mn").all())
    assert above["y"] + above["height"] <= below["y"]
    assert tab.replies.locator("a, img, [href], [src]").count() == 0
    assert tab.replies.get_by_text("ends").count() == 2
    assert tab.fits()


def test_underscores_make_bold_and_no_text_is_lost(visit):
    tab = visit()
    kept = ["Edit __init__.py in 3~5 or 6~8 days", "[1]: https://example.org/ &amp;"]
    kept += ["| a |\n|---|\n| b | c |"]
    recipe = "all:\n\techo 1"
    tab.ask(
        "Hi", say="\n\n".join([*kept, "__bold__, **a < b** or **c > d**", f"```\n{recipe}\n```"])
    )
    assert tab.replies.locator("p").all_text_contents()[:-1] == kept
    assert tab.replies.locator("strong").all_text_contents() == ["bold", "a < b", "c > d"]
    assert tab.replies.locator("pre").text_content() == recipe


def test_a_chat_stored_by_release_28cba95_opens_whole_and_goes_on(visit, server):
    photo = (
        "data:image/jpeg;base64,"
        + base64.b64encode(saved(smooth_picture((64, 64)), "JPEG")).decode()
    )
    stats = {"prefill_s": 0.25, "decode_tok_s": 20, "drafted": 4, "accepted": 1, "tokens": 9}
    reply = {"role": "assistant", "text": "", "reasoning": "", "ending": "stop", "stats": {}}
    messages = [
        {"role": "user", "text": "Old", "photos": [photo]},
        {**reply, "text": "A **pond**.", "reasoning": "It is wet.", "stats": stats},
        {"role": "user", "text": "Why?", "photos": []},
        {**reply, "ending": "failed", "error": "It broke."},
        {"role": "user", "text": "Well?", "photos": []},
        {**reply, "text": "Because", "ending": "stopped"},
    ]
    store = """messages => new Promise(resolve => {
        localStorage.setItem("minnow.settings.1", '{"system": "Be brief."}');
        const request = indexedDB.open("minnow", 1);
        request.onupgradeneeded = () => {
            const chats = request.result.createObjectStore("chats", {keyPath: "id"});
            chats.put({id: "1-2", title: "Old", updated: 1, revision: "3-4"});
            request.result.createObjectStore("messages").put(messages, "1-2");
        };
        request.onsuccess = () => resolve();
    })"""
    tab = visit(path="/health")
    tab.page.evaluate(store, messages)
    tab.page.goto(server.url)
    tab.page.get_by_label("Search chats").fill("pond")
    tab.button("Old A **pond**.").click()
    expect(tab.replies).to_have_text(["A pond.", "", "Because"])
    expect(tab.page.locator(".bubble")).to_have_text(["Old", "Why?", "Well?"])
    expect(tab.page.get_by_alt_text("Attached photo")).to_have_attribute("src", photo)
    expect(tab.page.locator(".reasoning").first).to_contain_text("It is wet.")
    expect(tab.page.locator(".assistant .error")).to_have_text("It broke.")
    expect(tab.page.locator(".stats").first).to_contain_text("9 tokens · 20.0 tokens/s")
    expect(tab.page.locator("#context-text")).to_contain_text("About")
    assert photo in tab.export("Old", "Markdown")[1]

    tab.script = {"say": " of rain."}
    tab.button("Continue").click()
    expect(tab.page.locator(".stats").last).to_contain_text("tokens/s")
    system, first, *rest = tab.texts_sent()
    assert (system, first[0]["image_url"]["url"]) == ("Be brief.", photo)
    assert rest == ["A **pond**.", "Why?\n\nWell?", "Because"]
    tab.page.reload()
    expect(tab.replies).to_have_text(["A pond.", "", "Because of rain."])
    expect(tab.page.locator("#chat-list li")).to_have_count(1)


def test_stop_retry_and_edit_by_keyboard(visit, server):
    tab = visit()
    tab.script = {"say": "On and on. " * 500, "pause_ms": 20}
    keys = tab.page.keyboard
    expect(tab.page.get_by_label("Message", exact=True)).to_be_focused()
    keys.type("One")
    keys.press("Shift+Enter")
    keys.type("two")
    keys.press("Enter")
    expect(tab.replies).to_contain_text("On and")
    keys.press("Escape")
    expect(tab.page.locator(".stats")).to_have_text("Stopped")
    server.wait_until_idle()

    tab.script = {"say": "Again."}
    keys.press("Shift+Tab")
    expect(tab.button("Retry")).to_be_focused()
    keys.press("Enter")
    expect(tab.replies).to_have_text("Again.")
    expect(tab.button("Send")).to_be_visible()
    tab.ask("More")
    assert tab.texts_sent() == ["One\ntwo", "Again.", "More"]

    tab.script = {"say": "Edited."}
    tab.button("Edit").first.press("Enter")
    tab.page.get_by_label("Edit message").fill("Three")
    keys.press("Enter")
    expect(tab.replies).to_have_text(["Edited."])
    assert tab.texts_sent() == ["Three"]


def test_a_failure_is_shown_and_loses_nothing(visit):
    tab = visit()
    tab.ask("One", fail_after=0)
    expect(tab.page.locator(".assistant .error")).to_contain_text("a failure that was asked for")
    tab.ask("Two", say="Good.")
    assert tab.texts_sent() == ["One\n\nTwo"]
    tab.script = {"max_tokens": "many"}
    tab.button("Retry").last.click()
    expect(tab.page.locator("#notice")).to_contain_text("max_tokens")
    expect(tab.replies.last).to_have_text("Good.")


def test_photos_and_reasoning_are_sent_shown_and_kept(visit):
    tab = visit()
    photo, sideways = io.BytesIO(), Image.Exif()
    sideways[0x0112] = 6
    Image.new("RGB", (96, 64), "red").save(photo, "JPEG", exif=sideways)
    files = [("red.jpg", photo.getvalue()), ("notes.png", b"not a picture")]
    with tab.page.expect_file_chooser() as chooser:
        tab.button("Add photo").click()
    chooser.value.set_files([{"name": n, "mimeType": "image/png", "buffer": b} for n, b in files])
    expect(tab.page.locator("#notice")).to_contain_text("notes.png")
    tab.button("Think").click()
    tab.ask("What is it?", say="It glows.</think>Red.")
    url = tab.texts_sent()[0][0]["image_url"]["url"]
    assert Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).size == (64, 96)

    tab.page.reload()
    expect(tab.replies).to_have_text("Red.")
    expect(tab.button("Think")).to_have_attribute("aria-pressed", "true")
    expect(tab.page.get_by_alt_text("Attached photo")).to_have_attribute("src", url)
    expect(tab.page.get_by_text("It glows.")).to_be_hidden()
    tab.page.get_by_text("Reasoning").click()
    expect(tab.page.get_by_text("It glows.")).to_be_visible()

    tab.button("New chat").click()
    expect(tab.replies).to_have_count(0)
    tab.button("What is it?").click()
    expect(tab.replies).to_have_text("Red.")
    tab.page.on("dialog", lambda dialog: dialog.accept())
    tab.button("Options for What is it?").click()
    tab.button("Delete").click()
    expect(tab.page.locator("#chat-list li")).to_have_count(0)


def test_two_tabs_do_not_overwrite_each_other(visit):
    first = visit()
    first.ask("Start")
    second = Visit(first.page.context, first.page.url)
    expect(second.replies).to_have_count(1)
    first.ask("Left")
    second.ask("Right")
    expect(second.page.locator("#chat-list li")).to_have_count(2)
    first.page.reload()
    expect(first.page.locator(".bubble")).to_have_text(["Start", "Left"])


def test_a_picture_has_progress_and_can_be_cancelled(visit, server):
    page = visit().page
    page.get_by_role("tab", name="Chat").press("ArrowRight")
    page.get_by_label("Steps").fill("1000")
    page.get_by_label("Description").fill("A cat")
    page.keyboard.press("Enter")
    expect(page.locator("#image-status")).to_contain_text("%")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#image-status")).to_have_text("Cancelled")

    for label, value in {"Width": "64", "Height": "32", "Steps": "2", "Seed": "7"}.items():
        page.get_by_label(label).fill(value)
    page.get_by_role("button", name="Draw").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "minnow-7.png"
    assert Image.open(download.value.path()).size == (64, 32)
    assert server.metric("renders") == 0


def test_pictures_are_previewed_kept_and_edited(visit, minnow, editing_bundle):
    with Server(minnow, editing_bundle) as painter:
        tab = visit(painter.url)
        page, figures = tab.page, tab.page.locator("#gallery figure")

        def draw(prompt):
            count = figures.count()
            page.get_by_label("Description").fill(prompt)
            tab.button("Draw").click()
            expect(figures).to_have_count(count + 1)
            data = figures.first.locator("img").get_attribute("src").split(",")[1]
            return Image.open(io.BytesIO(base64.b64decode(data)))

        page.get_by_label("Steps").fill("1000")
        page.get_by_label("Description").fill("Slow")
        tab.button("Draw").click()
        expect(page.get_by_alt_text("Preview")).to_be_visible()
        tab.button("Cancel").click()
        expect(page.get_by_alt_text("Preview")).to_be_hidden()

        for label, value in {"Width": "96", "Height": "96", "Steps": "2"}.items():
            page.get_by_label(label).fill(value)
        exif = Image.Exif()
        exif[0x0112] = 6
        lying = saved(smooth_picture((100, 400)), "JPEG", exif=exif)
        file = {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": lying}
        page.locator("#source-files").set_input_files(file)
        page.get_by_label("Strength").fill("0.5")
        first = draw("<b>First</b>")
        assert (first.size, first.text["strength"]) == ((192, 64), "0.5")

        tab.button("Edit").click()
        page.get_by_label("Use").select_option(label="Paint in a part")
        tab.button("Draw").click()
        expect(page.get_by_role("alert")).to_have_text("Mark the part of the picture to paint.")
        page.get_by_label("Brush").fill("320")
        page.locator("#mask-canvas").click(position={"x": 30, "y": 30})
        changed = (np.asarray(draw("Second")) != np.asarray(first)).any(axis=2)
        assert changed[20:40, 20:40].all() and not changed[:, 96:].any()

        page.get_by_label("Use").select_option(label="Edit as described")
        assert "images" in draw("Third").text

        figures.nth(1).get_by_role("button", name="Delete").click()
        expect(figures).to_have_count(2)
        page.reload()
        expect(figures.locator("figcaption div")).to_have_text(["Third", "<b>First</b>"])


def test_a_key_settings_and_the_choice_of_model(visit, minnow, text_bundle, vision_bundle):
    with Server(minnow, text_bundle, vision_bundle, "--api-key", "sesame") as guarded:
        tab = visit(guarded.url)
        tab.script = {"ignore_eos": True}
        expect(tab.page.get_by_text("This server needs its API key.")).to_be_visible()
        fields = {"API key": "sesame", "System message": "Be brief.", "Most tokens": "3"}
        for label, value in fields.items():
            tab.page.get_by_label(label).fill(value)
        tab.button("Save").click()
        tab.ask("Hi")
        expect(tab.page.locator(".stats")).to_contain_text("Cut at the token limit · 3 tokens")
        assert tab.texts_sent() == ["Be brief.", "Hi"]
        expect(tab.button("Add photo")).to_be_hidden()
        (other,) = tab.page.get_by_label("Chat model").select_option(index=1)
        expect(tab.button("Add photo")).to_be_visible()
        tab.ask("More")
        assert tab.requests[0]["model"] != tab.requests[1]["model"] == other


def test_a_dark_phone(visit):
    tab = visit(color_scheme="dark", **PHONE)
    tab.ask("w" * 200, say="```\n" + "wide " * 40 + "\n```\n" + "x" * 200)
    assert tab.fits()
    tab.ask("Long", say="Line\n\n" * 40)
    expect(tab.button("Retry").last).to_be_in_viewport()
    assert max(Image.open(io.BytesIO(tab.page.screenshot())).getpixel((2, 2))[:3]) < 60
    expect(tab.button("New chat")).to_be_hidden()
    tab.button("Menu").tap()
    tab.button("New chat").tap()
    expect(tab.button("New chat")).to_be_hidden()
    expect(tab.replies).to_have_count(0)


NOTES = "Café 鱼 🐟\n\t```<b>x</b>\nEnd\n"


@both_widths
def test_documents_are_read_as_people_save_them(visit, server, screen):
    tab = visit(**screen)
    windows = NOTES.replace("\n", "\r\n")
    files = {
        "plain.txt": NOTES.encode(),
        "<i>excel.csv": windows.encode("utf-8-sig"),
        "notepad.txt": f"\ufeff{windows}".encode("utf-16-le"),
        "big-endian": f"\ufeff{NOTES}".encode("utf-16-be"),
        "mac" + "-long" * 30 + ".md": NOTES.replace("\n", "\r").encode(),
    }
    tab.attach({**files, "unwanted.txt": b"No"})
    tab.button("Remove unwanted.txt").click()
    sent = [f"File: {name}\n````\n{NOTES}````" for name in files]
    count = len(server.post("/tokenize", {"content": sent[0]}).json["tokens"])
    expect(tab.button("Remove plain.txt")).to_contain_text(f"{count} tokens")
    assert tab.fits()
    tab.ask("")
    assert "\n\n".join(sent) in server.last_prompt

    tab.page.reload()
    assert tab.page.locator(".document summary").first.text_content() == "plain.txt"
    assert tab.page.locator(".document pre").all_text_contents() == [NOTES] * len(files)
    tab.button("Edit").click()
    tab.page.get_by_label("Edit message").fill("Compare them")
    tab.button("Send again").click()
    expect(tab.page.locator(".bubble")).to_have_text("Compare them")
    expect(tab.button("Retry")).to_be_visible()
    assert tab.texts_sent() == ["\n\n".join([*sent, "Compare them"])]
    assert tab.fits()


def test_what_is_not_a_usable_text_is_refused_by_name(visit):
    tab = visit()
    refused = {
        "a.exe": (b"MZ\x90\x00\x03", "is binary"),
        "b.txt": ("Hello".encode("utf-16-le"), "is binary, or text in an unknown encoding"),
        "c.csv": ("Café;5".encode("cp1252"), "is not valid UTF-8"),
        "d.txt": ("Hello".encode("utf-16")[:-1], "is not valid UTF-16LE"),
        "e.txt": ("Hello".encode("utf-32"), "is binary, or text in an unknown encoding"),
        "f.pdf": (b"%PDF-1.4\n", "is a PDF"),
        "g.docx": (b"PK\x03\x04", "is an Office document"),
        "h.txt": (b"\xef\xbb\xbf\r\n", "is empty"),
        "i.log": (b"a" * (4 * 2**20 + 1), "is too large: a document may have 4 MiB"),
        "j.txt": ("鱼 1".encode() * 10_000, "is too long"),
    }
    tab.attach({**{name: data for name, (data, _) in refused.items()}, "good.txt": b"Fine"})
    expect(tab.page.locator("#attachments button")).to_have_text([re.compile("good.txt")])
    notice = tab.page.locator("#notice-text").text_content()
    for line, (name, (_, cause)) in zip(notice.split("\n"), refused.items(), strict=True):
        assert line.startswith(f"{name} {cause}")
    assert "holds 16,384" in notice


@both_widths
def test_chats_are_searched_renamed_and_exported(visit, minnow, vision_bundle, tmp_path, screen):
    tab = visit(**screen)
    titles = tab.page.locator("#chat-list .title span")
    tab.attach({"list.txt": b"Buy saffron"})
    tab.ask("First", say="Go to the Café (a+b).")
    tab.ask("Thanks", say="Line\n\n" * 40)
    tab.from_menu("New chat")
    tab.ask("Second", say="Stay home.")

    tab.open_menu()
    search = tab.page.get_by_label("Search chats")
    for query, found in {"SAFFRON": ["First"], "home cafe": [], "s": ["Second", "First"]}.items():
        search.fill(query)
        expect(titles).to_have_text(found)
        expect(tab.page.get_by_text("No chat has these words.")).to_be_visible(visible=not found)
    search.fill("cafe (a+ first")
    tab.button("First Go to the Café (a+b).").click()
    expect(tab.page.locator("#messages").get_by_text("Go to the Café")).to_be_in_viewport()

    name = "<b>Trip</b>: 鱼?"
    tab.open_menu()
    search.fill("")
    tab.button("Options for First").click()
    tab.page.get_by_label("Name", exact=True).fill(name)
    tab.button("Rename").click()
    expect(titles).to_have_text(["Second", name])
    tab.button(name).click()
    tab.ask("More", say="Done.")
    tab.page.reload()
    expect(titles).to_have_text([name, "Second"])

    file_name, text = tab.export(name, "Markdown")
    assert file_name == "b Trip b 鱼.md"
    assert text.startswith(
        f"# {name}\n\n## You\n\nFile: list.txt\n```\nBuy saffron\n```\n\nFirst\n"
    )
    assert text.endswith("## You\n\nMore\n\n## model\n\nDone.\n")
    _, text = tab.export(name, "JSON")
    contents = [message["content"] for message in json.loads(text)["messages"]]
    assert contents == [*tab.texts_sent(), "Done."]
    (tmp_path / "chat.json").write_text(text)
    minnow("run", vision_bundle, "--messages", tmp_path / "chat.json", "--max-tokens", 1, "Go on")


@both_widths
def test_a_cut_reply_is_continued(visit, server, screen):
    tab = visit(**screen)
    tab.ask("Count", say="one two three four five six", max_tokens=3)
    begun = tab.replies.text_content()
    tab.script = {"max_tokens": "many"}
    tab.button("Continue").click()
    expect(tab.page.locator("#notice")).to_contain_text("max_tokens")
    expect(tab.page.locator(".stats")).to_contain_text("Cut at the token limit · 3 tokens")
    tab.script = {"say": " and the rest."}
    tab.button("Continue").click()
    expect(tab.replies).to_have_text(f"{begun} and the rest.")
    expect(tab.button("Retry")).to_be_visible()
    expect(tab.button("Continue")).to_be_hidden()
    assert server.last_prompt.endswith(begun)


@both_widths
def test_the_meter_follows_the_context_and_makes_room(visit, minnow, text_bundle, screen):
    with Server(minnow, text_bundle, "--context", 256) as small:
        tab = visit(small.url, **screen)
        meter, settings = tab.page.locator("#context-text"), {"max_tokens": 4, "ignore_eos": True}
        expect(meter).to_be_hidden()
        tab.ask("1 " * 40, **settings)
        used = small.chat("1 " * 40, **settings)["usage"]["total_tokens"]
        expect(meter).to_have_text(f"{used} of 256 tokens")
        expect(tab.button("Leave out older turns")).to_be_hidden()
        tab.page.get_by_label("Message", exact=True).fill("More")
        expect(meter).to_contain_text("About")

        tab.ask("2 " * 90)
        expect(tab.page.locator(".assistant .error")).to_contain_text("too long")
        assert tab.fits()
        tab.button("Leave out older turns").click()
        used = small.chat("2 " * 90, **settings)["usage"]["total_tokens"]
        expect(meter).to_have_text(f"{used} of 256 tokens")
        assert tab.texts_sent() == ["2 " * 90]
        tab.page.reload()
        expect(tab.page.locator(".omitted .bubble")).to_have_text("1 " * 40)


@both_widths
def test_a_chat_remembers_its_model(visit, minnow, text_bundle, vision_bundle, screen):
    with Server(minnow, text_bundle, vision_bundle) as pair:
        tab = visit(pair.url, **screen)
        choice = tab.page.get_by_label("Chat model")
        choice.select_option("model-2")
        tab.ask("First", max_tokens=1)
        tab.from_menu("New chat")
        choice.select_option("model")
        tab.ask("Second")
        tab.from_menu("First")
        expect(choice).to_have_value("model-2")
        tab.page.reload()
        expect(tab.replies).to_have_count(1)
        tab.ask("More")
        assert [request["model"] for request in tab.requests] == ["model-2", "model", "model-2"]

        listing = pair.get("/v1/models").json
        listing["data"] = [model for model in listing["data"] if model["id"] == "model"]
        tab.page.route("**/v1/models", lambda route: route.fulfill(json=listing))
        tab.page.reload()
        expect(tab.page.locator("#model-note")).to_contain_text("was with model-2")
        expect(choice).to_have_value("model")


@both_widths
def test_a_first_model_is_pulled_with_progress(visit, minnow, text_bundle, tmp_path, screen):
    files = {file.name: file.read_bytes() for file in text_bundle.iterdir() if file.is_file()}
    with (
        contextlib.closing(MockHub()) as hub,
        Server(minnow, "--api-key", "sesame", env=hub.environment(tmp_path)) as empty,
    ):
        hub.publish("pond/first", files)
        hub.publish("pond/second", files)
        tab = visit(empty.url, **screen)
        name, status = tab.page.get_by_label("Model's name"), tab.page.locator("#pull-status")
        tab.page.get_by_label("API key").fill("sesame")
        tab.button("Save").click()
        expect(tab.page.get_by_text("Get a model to chat with")).to_be_visible()
        expect(tab.button("Send")).to_be_hidden()
        suggestion = tab.page.locator("#suggestions button").first
        suggestion.click()
        expect(name).to_have_value(suggestion.locator("span").text_content())
        assert name.input_value() in minnow("search", env=hub.environment(tmp_path)).stdout
        assert tab.fits()

        name.fill("pond/missing")
        tab.page.set_viewport_size({**tab.page.viewport_size, "height": 380})  # As a keyboard does.
        tab.page.evaluate("new Promise(requestAnimationFrame).then(() => new Promise(setTimeout))")
        expect(name).to_be_in_viewport()
        tab.button("Download").click()
        expect(tab.page.locator("#pull-status.error")).to_contain_text("pond/missing")

        hub.faults[max(files, key=lambda file: len(files[file]))].append("stall")
        name.fill("pond/first")
        tab.button("Download").click()
        expect(status).to_contain_text("%")
        tab.button("Cancel").click()
        expect(status).to_contain_text("Cancelled")
        hub.resume.set()
        tab.button("Download").click()
        tab.ask("Hi", max_tokens=1)
        expect(tab.page.locator(".stats")).to_contain_text("1 token")

        tab.from_menu("Get a model")
        name.fill("pond/second")
        tab.button("Download").click()
        expect(tab.page.get_by_label("Chat model")).to_have_value("pond/second")
        tab.ask("More")
        assert [request["model"] for request in tab.requests] == ["pond/first", "pond/second"]


def test_references_are_not_offered_without_a_vision_tower(visit):
    page = visit().page
    page.get_by_role("tab", name="Picture").click()
    file = {
        "name": "a.png",
        "mimeType": "image/png",
        "buffer": saved(smooth_picture((64, 64)), "PNG"),
    }
    for _ in range(2):
        page.locator("#source-files").set_input_files(file)
    expect(page.locator("#notice")).to_contain_text("takes only one picture")
    expect(page.locator("#sources img")).to_have_count(1)
    expect(page.locator("#source-use option:enabled")).to_have_text(
        ["Start from it", "Paint in a part"]
    )


def test_the_page_installs_and_then_opens_without_its_server(visit, minnow, text_bundle):
    with Server(minnow, text_bundle, "--api-key", "sesame") as guarded:
        tab = visit(guarded.url, **PHONE)
        tab.page.get_by_label("API key").fill("sesame")
        tab.button("Save").click()
        tab.ask("Kept", max_tokens=1)
        tools = tab.page.context.new_cdp_session(tab.page)
        manifest = tools.send("Page.getAppManifest")
        faults = tools.send("Page.getInstallabilityErrors")["installabilityErrors"]
        assert not manifest["errors"] and {fault["errorId"] for fault in faults} <= {"in-incognito"}
        for icon in json.loads(manifest["data"])["icons"]:
            fetched = tab.page.request.get(f"{guarded.url}/{icon['src']}")
            assert fetched.headers["content-type"] == icon["type"]
            assert "{}x{}".format(*Image.open(io.BytesIO(fetched.body())).size) == icon["sizes"]
        assert not tab.page.context.service_workers
        tab.page.evaluate("dispatchEvent(new Event('appinstalled')), navigator.serviceWorker.ready")
    tab.page.reload()
    expect(tab.page.locator("#notice")).to_contain_text("The server cannot be reached")
    expect(tab.page.locator(".bubble")).to_have_text("Kept")
