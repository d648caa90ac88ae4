"""Tiny models with random weights, made by the program in tests/models.

Settings are the members of TinyModel (tests/models/tiny_model.h), with `config_patch` as a dict.
A bundle also takes `bits`, `block`, `half_scales` and `fast`.

    bundle = tiny_bundle(bin_dir, tmp_path / "model", family="qwen3_5", tower=True)
"""

import json
import subprocess


def _make(bin_dir, kind, folder, settings):
    if "config_patch" in settings:
        settings = {**settings, "config_patch": json.dumps(settings["config_patch"])}
    command = [bin_dir / "make_tiny_model", kind, folder, json.dumps(settings)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    return folder


def tiny_checkpoint(bin_dir, folder, **settings):
    """Writes a checkpoint as transformers would save it, and returns its folder."""
    return _make(bin_dir, "checkpoint", folder, settings)


def tiny_bundle(bin_dir, folder, **settings):
    """Writes a bundle and returns its folder. Its checkpoint is at that path plus -checkpoint."""
    return _make(bin_dir, "bundle", folder, settings)


def patch_keys(path, **keys):
    """Sets keys of a JSON file. None removes one."""
    merged = json.loads(path.read_text()) | keys
    path.write_text(json.dumps({key: value for key, value in merged.items() if value is not None}))


def tiny_image_bundle(bin_dir, folder, seed=1):
    """Writes a Qwen-Image bundle and returns its folder."""
    return _make(bin_dir, "image", folder, {"seed": seed})
