"""SIGKILL at seeded random moments. The next run recovers, and leaves what one whole run would."""

import json
import os
import random
import re
import shutil
import signal
from pathlib import Path

import pexpect
import pytest
from conftest import Minnow
from mock_hub import MockHub
from test_cli_chat import PROMPT, Chat

GREEDY = ["Hi", "--temperature", 0, "--max-tokens", 4, "--ignore-eos", "--threads", 1]
# Raise it for a longer search.
KILLS = int(os.environ.get("MINNOW_KILLS", 12))


class Victim:
    """Runs `minnow` with all that it writes in one folder."""

    def __init__(self, bin_dir, folder, named_files):
        self.folder = folder
        self.minnow = Minnow(bin_dir / "minnow", folder / "home")
        self.minnow.env["LD_PRELOAD"] = str(bin_dir / "libkill_switch.so")
        self.minnow.env["KILL_NAMED_FILES"] = str(int(named_files))
        self.random = random.Random(named_files)

    def reset(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()

    def files(self):
        """Stamps hold inode numbers and times, so only their names count."""
        return {
            str(path.relative_to(self.folder)): path.suffix != ".stamp" and path.read_bytes()
            for path in self.folder.rglob("*")
            if path.is_file()
        }

    def moments(self, output, kills=KILLS):
        """Some of those that a whole run printed the count of."""
        count = int(re.search(r"moments: (\d+)", output)[1])
        assert count >= 3
        return self.random.sample(range(1, count + 1), min(count, kills))

    def kill(self, words, moment):
        self.minnow(*words, env={"KILL_AT": str(moment)}, expect=-signal.SIGKILL)

    def check(self, words, prepare=lambda: None, after_kill=lambda whole: None, kills=KILLS):
        """Kills the command, and then its recovery, before letting it end."""
        self.reset()
        prepare()
        whole = self.minnow(*words)
        expected = self.files()
        for moment in self.moments(whole.stderr, kills):
            self.reset()
            prepare()
            self.kill(words, moment)
            after_kill(expected)
            again = {"KILL_AT": str(self.random.randint(1, moment))}
            done = self.minnow(*words, env=again, expect=None)
            assert done.returncode in (0, -signal.SIGKILL), (moment, again, done.stderr)
            if done.returncode != 0:
                after_kill(expected)
                done = self.minnow(*words)
            assert done.stdout == whole.stdout or "--resume" in words, (moment, again)
            assert self.files() == expected, (moment, again)


@pytest.fixture(params=[False, True], ids=["unnamed files", "named files"])
def victim(bin_dir, tmp_path, request):
    return Victim(bin_dir, tmp_path / "disk", request.param)


def test_downloading(victim, text_bundle):
    published = {path.name: path.read_bytes() for path in sorted(text_bundle.iterdir())}
    hub = MockHub()
    hub.publish("owner/model", published)
    cache = {"HF_HOME": str(victim.folder), "HF_HUB_CACHE": str(victim.folder / "hub")}
    victim.minnow.env |= {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "", "HF_TOKEN": "", **cache}
    victim.minnow.env["no_proxy"] = "127.0.0.1"

    def only_whole_files_have_names(_):
        for path in victim.folder.glob("hub/*/snapshots/*/*"):
            assert path.read_bytes() == published[path.name]

    try:
        victim.check(["pull", "owner/model"], after_kill=only_whole_files_have_names)
    finally:
        hub.close()


@pytest.mark.parametrize("existing", [False, True])
def test_converting(victim, checkpoint, existing):
    out = victim.folder / "bundle"

    def prepare():
        if existing:
            out.mkdir()
            (out / "notes.txt").write_text("the user's own")

    def a_graph_means_a_whole_bundle(whole):
        if (out / "llm.mnn").exists():
            assert victim.files().items() >= whole.items()

    words = ["convert", checkpoint, "--out", out, "--fast", "--threads", 1, "--quiet"]
    victim.check(words, prepare, a_graph_means_a_whole_bundle)


def test_a_sandbox_that_refuses_links_gets_the_same_files(bin_dir, tmp_path, checkpoint):
    victim = Victim(bin_dir, tmp_path / "disk", named_files=False)
    out = victim.folder / "bundle"

    def convert(**env):
        victim.reset()
        victim.minnow("convert", checkpoint, "--out", out, "--fast", "--threads", 1, env=env)
        return victim.files(), {path.name: path.stat().st_mode for path in out.iterdir()}

    assert convert(KILL_NO_LINKS="1") == convert()


def test_converting_on_first_use(victim, checkpoint):
    def without_packed_weights():
        """Their names depend on when the bundle was written."""
        files = Victim.files(victim)
        packed = sorted(Path(name).suffix for name in files if "packed" in name)
        return {name: data for name, data in files.items() if "packed" not in name}, packed

    victim.files = without_packed_weights
    victim.check(["run", checkpoint, *GREEDY], kills=KILLS // 3)


def test_packing(victim, text_bundle):
    victim.check(["run", text_bundle, *GREEDY])


def test_tuning(victim, text_bundle):
    words = ["tune", text_bundle, "--threads", 1]
    victim.reset()
    victim.minnow("run", text_bundle, *GREEDY)
    victim.minnow(*words)
    moments = victim.moments(victim.minnow(*words).stderr, KILLS // 4)
    names = victim.files().keys()
    for moment in moments:
        victim.kill(words, moment)
        shown = victim.minnow("show", text_bundle, "--json")
        assert json.loads(shown.stdout)["profile"] and "warning" not in shown.stderr
    victim.minnow(*words)
    assert victim.files().keys() == names


def test_saving_a_chat(victim, text_bundle):
    def save(moment):
        """Returns what the terminal showed."""
        chat = Chat(victim.minnow, text_bundle, victim.folder, [], {"KILL_AT": str(moment)})
        for line in ["/load chat.json", "And then?"]:
            chat.say(line)
        chat.terminal.send("/save chat.json\r")
        if chat.terminal.expect([PROMPT, pexpect.EOF]) == 0:
            assert chat.exit_code("/exit\r") == 0
        chat.terminal.close()
        assert chat.terminal.signalstatus == (signal.SIGKILL if moment else None)
        return chat.terminal.before

    victim.reset()
    victim.minnow("run", text_bundle, *GREEDY)
    path = victim.folder / "chat.json"
    old = json.dumps({"format": "minnow-chat", "version": 1, "messages": []})
    path.write_text(old)
    moments = victim.moments(save(0))
    expected = victim.files()
    for moment in moments:
        path.write_text(old)
        save(moment)
        assert path.read_text() == old
        save(0)
        assert victim.files() == expected


def test_rendering(victim, image_bundle):
    victim.reset()
    words = ["image", "an otter", "--model", image_bundle, "--size", 32, "--steps", 3]
    words += ["--count", 2, "--threads", 1, "--out", victim.folder / "out.png", "--resume"]
    words += ["--dump-latents", victim.folder / "latents", "--quiet"]

    def only_whole_files_have_names(whole):
        for name, data in victim.files().items():
            assert name.endswith((".resume", ".tmp")) or data == whole[name]

    victim.check(words, after_kill=only_whole_files_have_names)
