"""Answer each line of standard input on a local Ray cluster, and print the replies as JSON lines.

    python ray_batch.py MODEL [WORKERS] < prompts.txt

Workers on one machine share one mapped copy of the weights. For a real cluster, give ray.init its
address and make MODEL a hub name or a path that every node has.
"""

import json
import os
import sys

import minnow
import ray
from ray.util import ActorPool


class Worker:
    def __init__(self, model: str) -> None:
        self._model = minnow.Model(model, threads=1)

    def answer(self, prompt: str) -> str:
        reply = self._model.chat(prompt, max_tokens=64, temperature=0)
        return json.dumps({"prompt": prompt, "reply": reply.text}, ensure_ascii=False)


def main(model: str, workers: str = "2") -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(
        address="local",
        num_cpus=int(workers),
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
    )
    actor = ray.remote(num_cpus=1)(Worker)
    pool = ActorPool([actor.remote(model) for _ in range(int(workers))])
    prompts = [line.strip() for line in sys.stdin if line.strip()]
    for line in pool.map(lambda worker, prompt: worker.answer.remote(prompt), prompts):
        print(line)


if __name__ == "__main__":
    main(*sys.argv[1:])
