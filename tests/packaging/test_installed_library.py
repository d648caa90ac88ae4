import json
import os
import subprocess
import sys
from pathlib import Path

import minnow
import pytest

PREFIX = Path(os.environ.get("MINNOW_PREFIX", "/usr/local"))
ENV = {
    "PKG_CONFIG_PATH": f"{PREFIX}/lib/pkgconfig",
    "LD_LIBRARY_PATH": f"{PREFIX}/lib",
    "LC_ALL": "C.UTF-8",
}
JAVA = [
    "java",
    "-Xcheck:jni",
    "-cp",
    PREFIX / "share/java/minnow.jar",
    f"-Djava.library.path={PREFIX}/lib",
]


def output(*command, stdin=""):
    done = subprocess.run(
        command, input=stdin.encode(), env={**os.environ, **ENV}, stdout=subprocess.PIPE, check=True
    )
    return done.stdout.decode()


@pytest.fixture(scope="module")
def answer(chat_bundle):
    model = minnow.Model(chat_bundle)
    return lambda prompt: model.chat(prompt, max_tokens=64, temperature=0).text


def test_the_library_exports_only_the_c_api():
    lines = output("nm", "-D", "--defined-only", PREFIX / "lib/libminnow.so").splitlines()
    names = [line.split()[-1] for line in lines]
    assert "minnow_chat_reply@@MINNOW_1" in names
    assert all(name.lower().startswith("minnow_") for name in names)


def test_the_c_example_builds_with_pkg_config_and_with_cmake(examples, chat_bundle, answer):
    flags = output("pkg-config", "--cflags", "--libs", "minnow").split()
    output(
        "cc",
        "-std=c99",
        "-Wall",
        "-Wextra",
        "-pedantic",
        "-Werror",
        examples / "chat.c",
        *flags,
        "-o",
        "chat",
    )
    output("cmake", "-S", examples, "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={PREFIX}")
    output("cmake", "--build", "build")
    for program in ("./chat", "build/chat"):
        assert output(program, chat_bundle) == answer("Why is the sky blue?") + "\n"


def test_the_java_example_chats(examples, chat_bundle, answer):
    assert (
        output(*JAVA, examples / "Chat.java", chat_bundle) == answer("Why is the sky blue?") + "\n"
    )


def test_the_java_class_survives_misuse(chat_bundle, image_bundle):
    checks = Path(__file__).with_name("JavaChecks.java")
    assert output(*JAVA, checks, chat_bundle, image_bundle) == "passed\n"


def test_the_ray_example_answers_every_prompt_in_order(examples, chat_bundle, answer):
    prompts = ["one", "two", "three"]
    # Ray probes the network for its own address and for cloud services, so it gets only loopback.
    isolated = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        'ip link set lo up && exec "$@"',
        "sh",
    ]
    script = [sys.executable, examples / "ray_batch.py", chat_bundle]
    lines = output(*isolated, *script, stdin="\n".join(prompts))
    replies = [json.loads(line) for line in lines.split("\n") if line.startswith("{")]
    assert replies == [{"prompt": prompt, "reply": answer(prompt)} for prompt in prompts]
