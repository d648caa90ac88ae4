"""Picture to picture, painting in and edits, against diffusers on the tiny checkpoint.

Diffusers has no pipeline for the first two with this model. They are put together here from its
parts, with the steps that its pipelines for the first Qwen-Image take.
"""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from editing import oval_mask, photo
from picture_files import pixels, psnr
from tiny_adapters import random_pairs, write_adapter

pytestmark = pytest.mark.reference

PROMPT = "make the sky green"
STEPS = 5


def load_pipeline(folder):
    import torch
    from diffusers import QwenImage21Pipeline

    torch.set_num_threads(1)
    pipeline = QwenImage21Pipeline.from_pretrained(folder, dtype=torch.float32)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


class Pair:
    """One checkpoint, in diffusers and as a bundle. Both start from the same noise."""

    def __init__(self, minnow, source, folder):
        self.minnow = minnow
        self.folder = folder
        self.bundle = folder / "bundle"
        minnow("convert", source, "--out", self.bundle, "--bits", 16)
        self.pipeline = load_pipeline(source)

    def noise(self, width, height):
        import torch

        shape = (1, width * height // 256, 64)
        noise = np.random.default_rng(5).standard_normal(shape, np.float32)
        np.save(self.folder / "noise.npy", noise)
        return torch.from_numpy(noise)

    def ours(self, *flags, bundle=None, precision="high"):
        """A picture among the flags is given as a file."""
        words = []
        for flag in flags:
            if hasattr(flag, "save"):
                flag.save(self.folder / f"{len(words)}.png")
                flag = self.folder / f"{len(words)}.png"
            words.append(flag)
        out = self.folder / "out.png"
        words += ["--model", bundle or self.bundle, "--steps", STEPS, "--precision", precision]
        self.minnow("image", PROMPT, *words, "--latents", self.folder / "noise.npy", "--out", out)
        return pixels(out)

    def theirs(self, **request):
        picture = np.asarray(self.pipeline(PROMPT, num_inference_steps=STEPS, **request).images[0])
        assert picture.std() > 20
        return picture

    def theirs_from(self, start, size, strength, mask=None, **request):
        import torch
        from diffusers import FlowMatchEulerDiscreteScheduler, QwenImageInpaintPipeline
        from diffusers.image_processor import InpaintProcessor
        from diffusers.pipelines.qwenimage21.pipeline_qwenimage21 import calculate_shift

        pipeline, (width, height) = self.pipeline, size
        noise = self.noise(*size)
        values, marks, _ = InpaintProcessor(vae_scale_factor=16).preprocess(
            start.convert("RGBA"), mask, height=height, width=width
        )
        with torch.no_grad():
            clean = pipeline._encode_vae_image(values[:, :, None], None).flatten(2).transpose(1, 2)

        whole = pipeline.scheduler
        keys = ["base_image_seq_len", "max_image_seq_len", "base_shift", "max_shift"]
        shift = calculate_shift(noise.shape[1], *(whole.config[key] for key in keys))
        whole.set_timesteps(sigmas=np.linspace(1, 1 / STEPS, STEPS), mu=shift)
        times, count = QwenImageInpaintPipeline.get_timesteps(
            SimpleNamespace(scheduler=whole), STEPS, strength, "cpu"
        )
        levels = whole.sigmas[-count - 1 : -1].tolist()

        def noised(step):
            if step == count:
                return clean
            whole.set_begin_index(STEPS - count + step)
            return whole.scale_noise(clean, times[step : step + 1], noise)

        def hold_unmasked(_pipeline, step, _time, tensors):
            if marks is None:
                return {}
            painted = torch.nn.functional.interpolate(marks, size=(height // 16, width // 16))
            painted = painted.reshape(1, -1, 1)
            return {"latents": (1 - painted) * noised(step + 1) + painted * tensors["latents"]}

        pipeline.scheduler = FlowMatchEulerDiscreteScheduler()  # It takes the levels as they are.
        try:
            request |= {"width": width, "height": height, "sigmas": levels}
            return self.theirs(latents=noised(0), callback_on_step_end=hold_unmasked, **request)
        finally:
            pipeline.scheduler = whole


@pytest.fixture(scope="module")
def source(shared):
    return shared / "images" / "qwen-image-tiny-hf"


@pytest.fixture(scope="module")
def pair(minnow, source, tmp_path_factory):
    return Pair(minnow, source, tmp_path_factory.mktemp("pair"))


def check(ours, theirs):
    assert psnr(ours, theirs) > 45


@pytest.mark.parametrize(
    ("mode", "own_size", "strength"),
    [("RGB", (160, 96), 0.6), ("RGBA", (333, 207), 0.35), ("L", (83, 51), 0.8)],
)
def test_picture_to_picture(pair, mode, own_size, strength):
    start = photo(own_size, mode=mode)
    theirs = pair.theirs_from(start, (160, 96), strength)
    check(pair.ours("--init-image", start, "--strength", strength, "--width", 160), theirs)


@pytest.mark.parametrize("strength", [1, 0.7])
def test_painting_in(pair, strength):
    start, mask = photo((301, 203)), oval_mask((301, 203))
    theirs = pair.theirs_from(start, (192, 128), strength, mask)
    flags = ["--init-image", start, "--mask", mask, "--strength", strength, "--height", 128]
    check(pair.ours(*flags), theirs)


def test_an_edit_with_one_reference(pair):
    reference = photo((333, 207))
    theirs = pair.theirs(image=reference, output_resolution=128, latents=pair.noise(160, 96))
    flags = ["--image", reference, "--reference-size", 128, "--width", 160]
    ours = pair.ours(*flags)
    check(ours, theirs)
    check(pair.ours(*flags, "--no-fusion"), theirs)


def test_an_edit_at_the_default_precision_of_a_quantised_bundle(pair, source, minnow, tmp_path):
    bundle = tmp_path / "int8"
    minnow("convert", source, "--out", bundle, "--bits", 8)
    pair.noise(160, 96)
    flags = ["--image", photo((333, 207)), "--reference-size", 128, "--width", 160]
    exact = pair.ours(*flags, bundle=bundle)
    assert psnr(pair.ours(*flags, bundle=bundle, precision="low"), exact) > 35


def test_a_guided_edit_with_two_references(pair):
    references = [photo((90, 250), 2, "RGBA"), photo((200, 150), 3)]
    guidance = {"negative_prompt": "blur", "true_cfg_scale": 2}
    size = {"width": 128, "height": 128, "output_resolution": 128}
    theirs = pair.theirs(image=references, latents=pair.noise(128, 128), **size, **guidance)
    flags = ["--image", references[0], "--image", references[1], "--size", 128]
    check(pair.ours(*flags, "--negative-prompt", "blur", "--true-cfg-scale", 2), theirs)
    theirs = pair.theirs(image=references, latents=pair.noise(128, 128), **size)
    check(pair.ours(*flags), theirs)


def test_painting_in_with_a_reference(pair):
    start, mask, reference = photo((128, 128)), oval_mask((128, 128)), photo((100, 170), 2)
    theirs = pair.theirs_from(start, (128, 128), 1, mask, image=reference, output_resolution=128)
    check(pair.ours("--init-image", start, "--mask", mask, "--image", reference), theirs)


def test_an_adapter_acts_on_the_references_too(pair, source):
    adapter = pair.folder / "a.safetensors"
    write_adapter(adapter, random_pairs(source))
    reference = photo((150, 150))
    pair.pipeline.load_lora_weights(pair.folder, weight_name=adapter.name)
    try:
        theirs = pair.theirs(image=reference, output_resolution=128, latents=pair.noise(128, 128))
    finally:
        pair.pipeline.unload_lora_weights()
    flags = ["--image", reference, "--size", 128]
    assert psnr(pair.ours(*flags), theirs) < 30
    check(pair.ours(*flags, "--lora", adapter), theirs)


def test_a_tower_that_feeds_three_layers_as_the_real_one_does(minnow, source, tmp_path):
    import torch
    from transformers import Qwen3VLConfig, Qwen3VLForConditionalGeneration

    config = Qwen3VLConfig.from_pretrained(source / "text_encoder")
    config.text_config.num_hidden_layers = config.vision_config.depth = 4
    config.vision_config.deepstack_visual_indexes = [0, 2, 3]
    config.text_config.initializer_range = config.vision_config.initializer_range = 0.1
    torch.manual_seed(1)
    deeper = shutil.copytree(source, tmp_path / "source", copy_function=shutil.copyfile)
    Qwen3VLForConditionalGeneration(config).bfloat16().save_pretrained(deeper / "text_encoder")
    pair = Pair(minnow, deeper, tmp_path)
    reference = photo((150, 150))
    theirs = pair.theirs(image=reference, output_resolution=128, latents=pair.noise(128, 128))
    check(pair.ours("--image", reference, "--size", 128), theirs)


@pytest.mark.parametrize("other_spelling", [False, True])
def test_mnns_exports_with_a_converted_tower(pair, shared, tmp_path, other_spelling):
    images = shared / "images"
    bundle = shutil.copytree(images / "qwen-image-tiny-fp16", tmp_path / "bundle")
    for path in (images / "qwen-image-tiny-alt").glob("*.mnn*") if other_spelling else []:
        shutil.copyfile(path, bundle / path.name)
    for path in pair.bundle.glob("vision_*"):
        shutil.copyfile(path, bundle / path.name)
    start, mask, reference = photo((128, 128)), oval_mask((128, 128)), photo((100, 170), 2)
    theirs = pair.theirs_from(start, (128, 128), 1, mask, image=reference, output_resolution=128)
    flags = ["--init-image", start, "--mask", mask, "--image", reference]
    check(pair.ours(*flags, bundle=bundle), theirs)
