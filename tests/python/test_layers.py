"""Short convolutions and experts: each op against NumPy, and then in generated models."""

import shutil
from functools import partial

import numpy as np
import pytest
from mnn_graphs import Driver, GraphWriter
from mnn_layers import Expert, conv_block, experts_block, mixture, replace_mlps, short_conv
from one_answer import check_batches, check_drafts_and_chunks

PROMPT_IDS = list(range(40, 110))


@pytest.fixture
def driver(bin_dir, tmp_path):
    return Driver(bin_dir, tmp_path)


@pytest.fixture
def g():
    return GraphWriter()


@pytest.mark.parametrize(("packed", "taps"), [(False, 3), (True, 3), (False, 1), (True, 9)])
def test_short_conv(packed, taps, g, driver, tmp_path):
    g.rows = 7
    rows, weights = g.normal(7, 60), g.normal(20, 1, taps)
    if packed:
        x = g.convert(g.feed(rows[:, :, None, None], free=[0]), "NC4HW4")
    else:
        x = g.feed(rows.T[None], free=[2])
    g.save(tmp_path, short_conv(g, x, weights, "NC4HW4" if packed else "NHWC"))
    b, c, x = np.split(rows, 3, axis=1)
    u = np.pad(b * x, [(taps - 1, 0), (0, 0)])
    y = c * sum(weights[:, 0, tap] * u[tap : tap + 7] for tap in range(taps))
    driver.check(g, [y.reshape((7, 20, 1, 1) if packed else (1, 7, 1, 20))])
    driver.check_survives_damage(g)


def save_mixture(g, folder, experts, choices, width):
    """Returns what it should give."""
    x, weights = g.normal(len(choices), width), g.normal(*choices.shape)
    inputs = [g.feed(array, free=[0]) for array in (x, weights, choices)]
    g.save(folder, mixture(g, experts, *inputs, choices.shape[1]))
    shares = [(weights * (choices == number)).sum(1)[:, None] for number in range(len(experts))]
    return sum(share * expert(x) for share, expert in zip(shares, experts, strict=True))


@pytest.mark.parametrize("form", Expert.FORMS)
def test_experts(form, g, driver, tmp_path):
    experts = [Expert(g, form, 144, 80) for _ in range(4)]
    # Expert 2 gets no row, expert 3 gets more than one run holds, and some rows choose it twice.
    choices = g.random.choice([0, 1, 3, 3, 3], (300, 2))
    driver.check(g, [save_mixture(g, tmp_path, experts, choices, 144)], 1e-4)


def test_experts_survive_damage(g, driver, tmp_path):
    experts = [Expert(g, "clamped", 16, 16) for _ in range(2)]
    save_mixture(g, tmp_path, experts, np.array([[0], [1]]), 16)
    driver.check_survives_damage(g)


@pytest.mark.parametrize("odd", [("gelu", 16), ("halves", 32), ("three_matrices", 16)])
def test_experts_that_differ_each_keep_their_own_form(odd, g, driver, tmp_path):
    experts = [Expert(g, form, 32, inner) for form, inner in [("halves", 16), odd]]
    driver.check(g, [save_mixture(g, tmp_path, experts, np.array([[1, 0], [1, 1]]), 32)], 1e-4)


def test_experts_that_differ_in_one_number_keep_it(g, driver, tmp_path):
    class Doubled(Expert):
        factor = 1.0

        def add_to(self, s, x):
            return self.last.on_rows(s, s.binary("Mul", self.first[0].on_rows(s, x), self.factor))

        def __call__(self, x):
            return self.last(self.first[0](x) * self.factor)

    experts = [Doubled(g, "ungated", 16, 16) for _ in range(3)]
    experts[2].factor = 2.0
    driver.check(g, [save_mixture(g, tmp_path, experts, np.array([[2], [0]]), 16)], 1e-4)


@pytest.mark.parametrize("choice", [-1, 2])
def test_a_choice_of_no_expert_is_an_error(choice, g, driver, tmp_path):
    experts = [Expert(g, "halves", 16, 16) for _ in range(2)]
    save_mixture(g, tmp_path, experts, np.array([[choice]]), 16)
    assert f"expert {choice} is chosen, but there are only 2" in driver.refusal(g)


MODELS = {
    "convolutions": [conv_block, partial(conv_block, taps=4)],
    "convolution and experts": [conv_block, experts_block],
    **{form: [partial(experts_block, form=form)] * 2 for form in Expert.FORMS if form != "halves"},
}


def generated(text_bundle, tmp_path, name):
    return replace_mlps(shutil.copytree(text_bundle, tmp_path / "model"), MODELS[name])


@pytest.mark.parametrize("name", MODELS)
def test_drafts_chunks_and_batches_change_no_bit(name, minnow, text_bundle, tmp_path):
    model = generated(text_bundle, tmp_path, name)
    stats = check_drafts_and_chunks(minnow, tmp_path, model, PROMPT_IDS, text_bundle)
    assert stats["accepted"] < stats["drafted"]
    check_batches(minnow, model, PROMPT_IDS)


def test_show_tells_what_a_token_reads(minnow, text_bundle, tmp_path):
    shown = minnow.json("show", generated(text_bundle, tmp_path, "convolution and experts"))
    layers, memory = shown["architecture"], shown["memory"]
    assert (layers["recurrent_layers"], layers["experts"], layers["active_experts"]) == (1, 6, 2)
    # Half a byte a weight, and four for each block: of 64 in the first matrix, and 16 in the last.
    expert_bytes = 96 * 64 // 2 + 96 * 4 + 64 * 48 // 2 + 64 * 3 * 4
    assert memory["weight_bytes"] - memory["active_weight_bytes"] == 4 * expert_bytes


def test_experts_run_from_their_own_file_if_none_can_be_written(minnow, text_bundle, tmp_path):
    model = generated(text_bundle, tmp_path, "clamped")
    (tmp_path / "file").touch()

    def run(**env):
        flags = ["--temperature", 0, "--max-tokens", 3, "--logits", tmp_path / "logits.npy"]
        return minnow("run", model, "Hi", *flags, env=env).stderr, np.load(tmp_path / "logits.npy")

    warnings, streamed = run(MINNOW_HOME=str(tmp_path / "file" / "home"))
    assert "every token will pack its experts anew" in warnings
    np.testing.assert_array_equal(streamed, run()[1])
