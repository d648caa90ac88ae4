"""Stream a reply, then paint it.

python chat_and_paint.py CHAT_MODEL IMAGE_MODEL OUT.png [SIDE]
"""

import sys

import minnow


def main(chat_model: str, image_model: str, out: str, side: str = "512") -> None:
    stream = minnow.Model(chat_model).stream(
        "Describe a lighthouse in one sentence.", max_tokens=48
    )
    for delta in stream:
        print(delta.text, end="", flush=True)
    print()

    picture = minnow.Painter(image_model).render(
        f"A lighthouse. {stream.reply.text}",
        width=int(side),
        height=int(side),
        steps=20,
        on_progress=lambda now: print(f"{now.task}: {now.done}/{now.total}", file=sys.stderr),
    )
    picture.save(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
