"""Times `ChatTokenizer.extend` as a rollout grows, beside transformers on the whole chat."""

import argparse
import statistics
import time
from functools import partial

from transformers import AutoTokenizer

import tokenmill

_CALL = {"type": "function", "function": {"name": "tide", "arguments": {"port": "Hull"}}}
_RESULT = {"role": "tool", "name": "tide", "content": "High water at noon, and low at six. " * 20}
_STEP = [{"role": "assistant", "content": "", "tool_calls": [_CALL]}, _RESULT]


def median_cpu_seconds(call, runs):
    seconds = []
    for _ in range(runs):
        started = time.process_time()
        call()
        seconds.append(time.process_time() - started)
    return statistics.median(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="one whose template takes tool calls")
    model = parser.parse_args().model
    chat, tokenizer = tokenmill.ChatTokenizer(model), AutoTokenizer.from_pretrained(model)
    render = partial(tokenizer.apply_chat_template, add_generation_prompt=True, return_dict=False)
    for steps in (1, 50, 500):
        messages = [{"role": "user", "content": "When is high water?"}, *_STEP * steps]
        whole = render(messages)
        # The last stop token ends the result, and the one before it ends the sampled call.
        stops = [at for at, id_ in enumerate(whole) if id_ in chat.stop_ids]
        extend = partial(chat.extend, whole[: stops[-2] + 1], [_RESULT])
        if extend() != whole:
            raise SystemExit("extend and transformers gave different ids")
        ours = median_cpu_seconds(extend, 100)
        theirs = median_cpu_seconds(partial(render, messages), 5)
        print(
            f"{len(whole):>7,} ids: {ours * 1e3:.1f} ms, and {theirs * 1e3:.1f} ms in transformers"
        )


if __name__ == "__main__":
    main()
