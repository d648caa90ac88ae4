"""`minnow tune`, and the profiles that it leaves."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import Minnow

SETTINGS = {
    "backend": "cpu",
    "threads": 1,
    "decode_threads": 3,
    "chunk": 7,
    "draft": "off",
    "draft_depth": 5,
}
REPLY = ["Hello there, how are you?", "--max-tokens", 12, "--temperature", 0, "--ignore-eos"]


@pytest.fixture(scope="module")
def tuner(bin_dir, tmp_path_factory):
    return Minnow(bin_dir / "minnow", tmp_path_factory.mktemp("tuned-home"))


@pytest.fixture(scope="module")
def measured(tuner, text_bundle):
    return tuner.json("tune", text_bundle)


@pytest.fixture
def profile(measured):
    """The saved file, with known settings in place of the measured ones."""
    path = Path(measured["path"])
    path.write_text(json.dumps({**measured, "settings": SETTINGS}))
    return path


def from_profile(tuner, bundle, *flags):
    settings = tuner.json("show", bundle, *flags)["settings"]
    return {name: each["value"] for name, each in settings.items() if each["origin"] == "profile"}


def test_tuning_measures_every_setting_and_saves_its_choices(tuner, text_bundle):
    report = tuner.json("tune", text_bundle)
    rows = report["measurements"]
    assert {row["setting"] for row in rows} == set(SETTINGS) - {"draft"}
    assert all(row["result"] > 0 for row in rows)
    saved = {name: str(value) for name, value in report["settings"].items()}
    chosen = {row["setting"]: row["value"] for row in rows if row["chosen"]}
    assert saved == {**chosen, "draft": "auto" if "draft_depth" in chosen else "off"}
    assert from_profile(tuner, text_bundle) == saved
    assert report["path"] in tuner("show", text_bundle).stdout


def test_a_flag_pins_a_setting_and_the_table_shows_it(tuner, text_bundle):
    table = tuner("tune", text_bundle, "--threads", 1, "--chunk", 64).stdout
    assert [line.split()[:2] for line in table.splitlines() if line.startswith("threads")] == [
        ["threads", "1"]
    ]
    assert "chunk" not in table
    assert "Saved in" in table


def test_a_profile_changes_no_logit(minnow, tuner, text_bundle, profile, tmp_path):
    minnow("run", text_bundle, *REPLY, "--logits", tmp_path / "plain.npy")
    stats = tuner.json("run", text_bundle, *REPLY, "--logits", tmp_path / "tuned.npy")["stats"]
    assert stats["drafted"] == 0
    assert (tmp_path / "plain.npy").read_bytes() == (tmp_path / "tuned.npy").read_bytes()


def test_flags_win_over_the_profile(tuner, text_bundle, profile):
    assert set(from_profile(tuner, text_bundle)) == set(SETTINGS)
    left = from_profile(tuner, text_bundle, "--threads", 2, "--chunk", 9)
    assert set(left) == {"backend", "draft", "draft_depth"}


def test_a_profile_follows_its_model_and_no_other(
    tuner, text_bundle, vision_bundle, profile, tmp_path
):
    assert from_profile(tuner, shutil.copytree(text_bundle, tmp_path / "moved"))["chunk"] == "7"
    assert from_profile(tuner, vision_bundle) == {}


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda text: "", "JSON"),
        (lambda text: text[:40], "JSON"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "version is 99"),
        (lambda text: text.replace('"chunk": 7', '"chunk": -7'), "chunk"),
        (lambda text: text.replace('"device": "', '"device": "Other '), "another device"),
        (lambda text: text.replace('"model": "', '"model": "f'), "another model"),
    ],
)
def test_a_bad_profile_is_ignored_with_a_warning(tuner, text_bundle, profile, damage, reason):
    profile.write_text(damage(profile.read_text()))
    warnings = tuner("run", text_bundle, *REPLY).stderr
    assert f"ignoring the profile {profile}" in warnings
    assert reason in warnings
    assert from_profile(tuner, text_bundle) == {}


def test_a_home_that_cannot_hold_a_profile_is_reported(tuner, text_bundle, tmp_path):
    (tmp_path / "file").touch()
    done = tuner("tune", text_bundle, env={"MINNOW_HOME": str(tmp_path / "file")}, expect=1)
    assert "profiles" in done.stderr
