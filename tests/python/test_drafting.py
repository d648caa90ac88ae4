"""`--draft`: the replies never change, and heads are bound and checked whatever their spelling."""

import json
import shutil

import numpy as np
import pytest
from head_spellings import SPELLINGS, respell
from numpy_model import read_tensors
from safetensors.numpy import save_file
from serving import CHAT, Server, chat_body
from tiny_models import tiny_bundle, tiny_checkpoint

HEAD = "mtp-v32k.mnn"
GREEDY = ["--temperature", 0, "--ignore-eos", "--threads", 1, "--quiet", "--json"]
MTP = ["--draft", "mtp", "--draft-depth"]
IDS = [(37 * i * i + 11 * i) % 280 for i in range(45)]


def run(minnow, bundle, *flags, ids=IDS, tokens=64):
    """The reply's ids, its drafted and accepted counts, and the warnings."""
    prompt = ["--prompt-ids", ",".join(map(str, ids)), "--max-tokens", tokens]
    done = minnow("run", bundle, *prompt, *GREEDY, *flags)
    reply = json.loads(done.stdout)
    return reply["ids"], (reply["stats"]["drafted"], reply["stats"]["accepted"]), done.stderr


def copy_of(bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "copy", copy_function=shutil.copyfile)
    copy.chmod(0o755)
    return copy


def configure(bundle, **keys):
    path = bundle / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **keys}))


def convert_oracle(minnow, bin_dir, folder, reads="embedding"):
    """A model whose next token depends on the last alone, and a head that does the same sum."""
    source = tiny_checkpoint(bin_dir, folder / "source", family="qwen3_5", tied=False, head=True)
    tensors = {name: np.array(t, np.float32) for name, t in read_tensors(source).items()}
    for name, tensor in tensors.items():
        if (
            name.endswith(("o_proj.weight", "out_proj.weight", "down_proj.weight"))
            or "norm" in name
        ):
            tensor[:] = 0
    width = len(tensors["mtp.fc.weight"])
    first_column = 0 if reads == "embedding" else width
    tensors["mtp.fc.weight"] = np.eye(width, 2 * width, first_column, dtype=np.float32)
    save_file(tensors, source / "model.safetensors")
    (folder / "ids.json").write_text(json.dumps(list(range(319, -1, -1))))
    flags = ["--fast", "--bits", 16, "--mtp", "--mtp-vocab", folder / "ids.json", "--threads", 1]
    minnow("convert", source, "--out", folder / "bundle", *flags)
    return folder / "bundle"


@pytest.fixture(scope="module")
def oracle(minnow, bin_dir, tmp_path_factory):
    return convert_oracle(minnow, bin_dir, tmp_path_factory.mktemp("oracle"))


@pytest.fixture(scope="module")
def plain(minnow, oracle):
    ids, counts, _ = run(minnow, oracle, "--draft", "off")
    assert counts == (0, 0)
    return ids


@pytest.fixture(scope="module")
def trained(shared):
    bundle = shared / "bundles" / "qwen35-mtp-tiny"
    return bundle, json.loads((bundle / "expected.json").read_text())["cases"]


@pytest.mark.parametrize(("depth", "drafts"), [(1, 32), (2, 42), (3, 48), (4, 51)])
def test_a_perfect_head_has_every_draft_accepted(minnow, oracle, plain, depth, drafts):
    assert run(minnow, oracle, *MTP, depth) == (plain, (drafts, drafts), "")


def test_each_drafter_works_with_no_depth_given(minnow, oracle, plain):
    for flags in ([], ["--draft", "mtp"], ["--draft", "lookup"], ["--draft", oracle]):
        ids, (_, accepted), warnings = run(minnow, oracle, *flags)
        assert (ids, warnings) == (plain, "")
        assert accepted > 0 or not flags  # Whether `auto` drafts depends on the clock.


def test_a_perfect_head_foresees_draws_and_penalties(minnow, oracle):
    flags = ["--prompt-ids", "5,6", "--max-tokens", 41, "--ignore-eos", "--threads", 1]
    flags += ["--temperature", 1, "--top-k", 20, "--presence-penalty", 1, "--seed", 4]
    reply = minnow.json("run", oracle, *flags, *MTP, 3)
    assert reply["ids"] == minnow.json("run", oracle, *flags, "--draft", "off")["ids"]
    assert (reply["stats"]["drafted"], reply["stats"]["accepted"]) == (30, 30)


@pytest.fixture
def schema_flags(tmp_path):
    """Hardly a character comes twice, so there is nothing to look up."""
    keys = {"bcdfghjkl": {"const": "mnpqrstvw"}, "ABCDEFGHI": {"enum": ["JKLMNOPQ", "RSTUVWXY"]}}
    schema = {"properties": keys, "required": [*keys], "additionalProperties": False}
    (tmp_path / "schema.json").write_text(json.dumps({"type": "object", **schema}))
    return ["?", "--schema", tmp_path / "schema.json", "--temperature", 0, "--threads", 1]


def test_the_text_that_a_schema_forces_is_drafted(minnow, text_bundle, schema_flags):
    wanted = minnow.json("run", text_bundle, *schema_flags, "--draft", "off")
    found = minnow.json("run", text_bundle, *schema_flags, "--draft", "lookup", "--draft-depth", 15)
    assert found["ids"] == wanted["ids"]
    assert found["stats"]["accepted"] >= 28


def test_a_small_models_guesses_keep_to_the_schema(minnow, text_bundle, schema_flags):
    flags = ["--draft", text_bundle, "--draft-depth", 4]
    stats = minnow.json("run", text_bundle, *schema_flags, *flags)["stats"]
    assert stats["accepted"] == stats["drafted"] > 20


def test_earlier_replies_are_drafted_from_only_for_the_same_client(minnow, text_bundle):
    with Server(minnow, text_bundle, "--draft", "lookup", "--draft-depth", 7) as server:

        def ask(salt):
            body = chat_body(temperature=5, seed=1, max_tokens=41, ignore_eos=True, cache_salt=salt)
            answer = server.post(CHAT, body).json
            counts = answer["minnow"]
            return answer["choices"][0]["message"], counts["drafted"], counts["accepted"]

        first, again, stranger = ask("ann"), ask("ann"), ask("bob")
    assert stranger == first
    assert again[0] == first[0]
    assert first[2] < 5 < 28 < again[2]


def test_drafts_are_those_of_the_reference(minnow, trained):
    bundle, cases = trained
    for case in cases:
        for precision in ("high", "low"):
            found = run(minnow, bundle, *MTP, 1, "--precision", precision, ids=case["prompt_ids"])
            assert found == (case["greedy_ids"], (case["drafted"], case["accepted"]), "")


@pytest.mark.parametrize("draft", ["mtp", "lookup", "auto"])
def test_a_trained_model_samples_the_same_with_any_drafter(minnow, trained, draft):
    flags = ["Tell me about the red fox.", "--temperature", 1.2, "--seed", 3, "--threads", 1]
    flags += ["--presence-penalty", 0.5, "--max-tokens", 60, "--stop", "mill"]
    wanted = minnow.json("run", trained[0], *flags, "--draft", "off")
    for depth in range(1, 5):
        found = minnow.json("run", trained[0], *flags, "--draft", draft, "--draft-depth", depth)
        assert (found["ids"], found["text"]) == (wanted["ids"], wanted["text"])


def spelling_name(edits):
    return "+".join(edit.__name__ for edit in edits)


@pytest.mark.parametrize("edits", SPELLINGS, ids=spelling_name)
def test_a_generated_head_in_another_spelling(minnow, oracle, plain, tmp_path, edits):
    bundle = copy_of(oracle, tmp_path)
    respell(bundle / HEAD, edits)
    assert run(minnow, bundle, *MTP, 3) == (plain, (48, 48), "")


@pytest.mark.parametrize("edits", SPELLINGS, ids=spelling_name)
def test_the_exported_head_in_another_spelling(minnow, trained, tmp_path, edits):
    bundle = copy_of(trained[0], tmp_path)
    respell(bundle / HEAD, edits)
    ids = trained[1][1]["prompt_ids"]
    assert run(minnow, bundle, *MTP, 3, ids=ids) == run(minnow, trained[0], *MTP, 3, ids=ids)


def test_a_head_with_no_list_has_the_whole_vocabulary(minnow, oracle, plain, tmp_path):
    bundle = copy_of(oracle, tmp_path)
    (tmp_path / "ids.json").write_text(json.dumps(list(range(320))))
    flags = ["--fast", "--bits", 16, "--mtp-only", "--mtp-vocab", tmp_path / "ids.json"]
    minnow("convert", oracle.parent / "source", "--out", bundle, *flags)
    (bundle / f"{HEAD}.vocab").unlink()
    assert run(minnow, bundle, *MTP, 3) == (plain, (48, 48), "")


def test_the_bundle_may_name_the_head_and_its_depth(minnow, oracle, plain, tmp_path):
    bundle = copy_of(oracle, tmp_path)
    for path in bundle.glob("mtp*"):
        path.rename(bundle / path.name.replace("mtp-v32k", "helper"))
    assert "has no mtp*.mnn" in run(minnow, bundle, "--draft", "mtp")[2]
    assert run(minnow, bundle)[2] == ""
    configure(bundle, speculative_type="mtp", mtp_model="helper.mnn", draft_predict_length=2)
    assert run(minnow, bundle) == (plain, (42, 42), "")
    assert run(minnow, bundle, "--draft-depth", 3) == (plain, (48, 48), "")


def edit_list(change):
    def damage(bundle):
        path = bundle / f"{HEAD}.vocab"
        change(np.fromfile(path, "<i4")).astype("<i4").tofile(path)

    return damage


def cut(name, size):
    return lambda bundle: (bundle / name).write_bytes((bundle / name).read_bytes()[:size])


FAULTS = {
    "list in another order": (edit_list(np.sort), "another head's"),
    "list shifted by one": (edit_list(lambda ids: np.roll(ids, 1)), "another head's"),
    "short list": (edit_list(lambda ids: ids[1:]), "logits, but there are"),
    "id out of range": (edit_list(lambda ids: ids + 5000), "outside the model's vocabulary"),
    "ragged list": (cut(f"{HEAD}.vocab", 7), "7 bytes"),
    "no list": (lambda bundle: (bundle / f"{HEAD}.vocab").unlink(), ".vocab file"),
    "cut graph": (cut(HEAD, 900), HEAD),
    "cut weights": (cut(f"{HEAD}.weight", 5000), f"{HEAD}.weight"),
    "no weights": (lambda bundle: (bundle / f"{HEAD}.weight").unlink(), f"{HEAD}.weight"),
    "not a head": (lambda bundle: configure(bundle, mtp_model="llm.mnn"), "does not join"),
    "named but absent": (lambda bundle: configure(bundle, mtp_model="gone.mnn"), "gone.mnn"),
}


def check_declined(minnow, bundle, plain, reason, ids=IDS):
    found, counts, warnings = run(minnow, bundle, *MTP, 2, ids=ids)
    assert (found, counts) == (plain, (0, 0))
    assert "decoding without the MTP head" in warnings
    assert reason in warnings
    assert run(minnow, bundle, ids=ids)[::2] == (plain, warnings)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_damaged_head_is_declined_with_the_reason(minnow, oracle, plain, tmp_path, fault):
    damage, reason = FAULTS[fault]
    bundle = copy_of(oracle, tmp_path)
    damage(bundle)
    check_declined(minnow, bundle, plain, reason)


@pytest.mark.parametrize("fault", ["list in another order", "list shifted by one", "no list"])
def test_a_wrong_list_is_noticed_among_trained_rows(minnow, trained, tmp_path, fault):
    damage, reason = FAULTS[fault]
    bundle, case = copy_of(trained[0], tmp_path), trained[1][0]
    damage(bundle)
    check_declined(minnow, bundle, case["greedy_ids"], reason, ids=case["prompt_ids"])


@pytest.mark.parametrize(("width", "reason"), [(64, "another model's head"), (128, "128 wide")])
def test_a_foreign_head_is_declined(minnow, bin_dir, oracle, plain, tmp_path, width, reason):
    other = tiny_bundle(bin_dir, tmp_path / "m", family="qwen3_5", head=True, seed=9, width=width)
    bundle = copy_of(oracle, tmp_path)
    for path in other.glob("mtp*"):
        shutil.copy(path, bundle)
    check_declined(minnow, bundle, plain, reason)
    costs = minnow.json("bench", bundle, "-p", 4, "-n", 2, "--repeat", 1, "--verify", 2)
    assert ("head_cost" in costs) == (width == 64)


def test_a_head_that_is_never_right_is_given_up(minnow, bin_dir, tmp_path):
    bundle = convert_oracle(minnow, bin_dir, tmp_path, reads="hidden")
    ids, counts, warnings = run(minnow, bundle, *MTP, 1, tokens=100)
    assert (ids, counts) == (run(minnow, bundle, "--draft", "off", tokens=100)[0], (64, 0))
    assert "none of its first 64 guesses was right" in warnings


def test_a_small_model_of_another_size_drafts(minnow, bin_dir, oracle, plain, tmp_path):
    small = tiny_bundle(bin_dir, tmp_path / "m", family="qwen3_5", width=32, vocabulary=352)
    ids, (drafted, _), warnings = run(minnow, oracle, "--draft", small, "--draft-depth", 2)
    assert (ids, warnings) == (plain, "")
    assert drafted > 64


def test_a_small_model_with_another_tokenizer_is_refused(minnow, bin_dir, oracle, tmp_path):
    source = tiny_checkpoint(bin_dir, tmp_path / "m", family="qwen3_5")
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    vocab = tokenizer["model"]["vocab"]
    vocab["a"], vocab["b"] = vocab["b"], vocab["a"]
    (source / "tokenizer.json").write_text(json.dumps(tokenizer))
    minnow("convert", source, "--out", tmp_path / "small", "--fast")
    done = minnow("run", oracle, "hi", "--draft", tmp_path / "small", expect=1)
    assert "its tokenizer differs: the id 97" in done.stderr


def test_a_mistyped_drafter_is_explained(minnow, oracle):
    done = minnow("run", oracle, "hi", "--draft", "lokup", expect=1)
    assert "auto, off, mtp, lookup or a model" in done.stderr
