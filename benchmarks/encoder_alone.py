"""The time that the encoder alone takes on chats already rendered. Prints it as JSON."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tokenmill._encoders import Encoders
from tokenmill._labelling import Labelling
from tokenmill._models import load_model
from tokenmill._readers import cut, find, read
from tokenmill._reading import Reading
from tokenmill._schemas import detect, to_records
from tokenmill._templates import Rendered, Renderer


def main(model_name: str, files: list[str]) -> None:
    model = load_model(model_name)
    renderer = Renderer(model, model.templates, Labelling(history="keep"))
    batches = []
    for block in (block for path in files for file in find(path, Reading()) for block in cut(file)):
        rows, rendered = read(block).values, Rendered()
        renderer.render(
            dict(enumerate(to_records(rows, detect(rows[:200], Reading(), "")).records)), rendered
        )
        batches.append([text for part in rendered.parts for text in part.texts])
    fast = Encoders(model).fast()
    if fast is None:
        raise SystemExit("no native encoder takes this tokenizer")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        started = time.perf_counter()
        tokens = sum(pool.map(lambda texts: len(fast.encode(texts)[0]), batches))
        seconds = time.perf_counter() - started
    print(json.dumps({"name": fast.name, "seconds": seconds, "tokens": tokens}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
