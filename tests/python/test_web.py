"""The web page, in Chromium, against a real server."""

import base64
import io
import shutil

import numpy as np
import pytest
from picture_files import saved, smooth_picture
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from serving import CHAT, PATIENCE_S, Server

PHONE = {"viewport": {"width": 360, "height": 700}, "has_touch": True, "is_mobile": True}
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


@pytest.fixture
def visit(browser, server):
    """Opens the page. It must throw nothing, keep its security policy and ask no other host."""
    faults, contexts = [], []

    def open_page(url=server.url, **options):
        context = browser.new_context(**options)
        contexts.append(context)
        own = (url, "data:")
        context.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        context.on("weberror", lambda event: faults.append(event.error))
        context.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        return Visit(context, url)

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
    assert all(tab.page.evaluate(render, [MARKDOWN[:n] for n in range(1, len(MARKDOWN))] + odd))


AS_WRITTEN = [
    r"So \(a_1\) and \[b_2\] hold.",
    r"Open \\server\share\_old_\*.txt or C:\Users\.config\ now",
    r"Match \d+\.\d+\s*\*\$ and \{x\}",
    r"Then $\mathbf{x}_{1} + {y}_{2}$, \({a}_{i} *b* {c}_{j}\) and 2**3 + 4**2",
    "\\[\na\n- b\n+ {c}_{1} {d}_{2}\n\\]",
    "$$\n- x \\\\\n\n* y\n$$",
    "\\begin{align}\n- x\n\\end{align}",
]


def test_backslashes_and_formulas_stay_as_written(visit):
    tab = visit()
    marked = "**$5** or *$6*, `\\n` and **\\(x\\)**"
    tab.ask("Hi", say="\n\n".join([*AS_WRITTEN, marked]))
    for _ in range(2):
        expect(tab.replies.locator("p")).to_have_count(len(AS_WRITTEN) + 1)
        assert tab.replies.locator("p").all_text_contents()[:-1] == AS_WRITTEN
        spans = tab.replies.locator("strong, em, code").all_text_contents()
        assert spans == ["$5", "$6", "\\n", "\\(x\\)"]
        tab.page.reload()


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


def test_a_chat_stored_in_version_1_opens(visit):
    tab = visit()
    store = """text => new Promise(resolve => {
        indexedDB.open("minnow", 1).onsuccess = ({target}) => {
            const work = target.result.transaction(["chats", "messages"], "readwrite");
            work.objectStore("chats").put({id: "1-2", title: "Old", updated: 1, revision: "3-4"});
            const reply = {role: "assistant", text, reasoning: "", ending: "stop", stats: {}};
            const question = {role: "user", text: "Old", photos: []};
            work.objectStore("messages").put([question, reply], "1-2");
            work.oncomplete = resolve;
        };
    })"""
    tab.ask("Hi")
    tab.page.evaluate(store, AS_WRITTEN[0])
    tab.page.reload()
    tab.button("Old").click()
    expect(tab.replies).to_have_text(AS_WRITTEN[0])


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
    tab.button("Delete What is it?").click()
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
    overflow = "node => node.scrollWidth - node.clientWidth"
    assert [tab.page.locator(part).evaluate(overflow) for part in ("html", "#scroller")] == [0, 0]
    tab.ask("Long", say="Line\n\n" * 40)
    expect(tab.button("Retry").last).to_be_in_viewport()
    assert max(Image.open(io.BytesIO(tab.page.screenshot())).getpixel((2, 2))[:3]) < 60
    expect(tab.button("New chat")).to_be_hidden()
    tab.button("Menu").tap()
    tab.button("New chat").tap()
    expect(tab.button("New chat")).to_be_hidden()
    expect(tab.replies).to_have_count(0)
