"""Small local files under the names that the pages use, and the variables that they take as given.

A Hub id is a folder of that name, so a block runs just as it is written.
"""

import io
import shutil
from contextlib import chdir
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import tokenmill
from support.api_forms import request_and_response
from support.log_forms import LOG_FORMS
from support.real_models import llama3_tiktoken_file
from support.tiny import EXAMPLES, TINY_MODEL, chat, turns, write_jsonl

_MODELS = ("Qwen/Qwen3-8B", "MODEL", "M")
_CHATS = ("chats.jsonl", "support/1.jsonl", "chats/1.jsonl", "maths.jsonl", "data/chats.jsonl")
_SUMS = [(f"What is {n} and {n}?", f"It is {2 * n}.") for n in range(20)]
_ROLE_TOKENS = ["<_user>", "<_bot>", "<_end>"]


def write_stand_ins(folder):
    with chdir(folder):
        shutil.copytree(EXAMPLES, "examples")
        for name in (*_MODELS, "base"):
            shutil.copytree(TINY_MODEL, name)
        Path("base/chat_template.jinja").unlink()
        _add_telechat_tokens(Path("MODEL"))
        _model().save_pretrained(shutil.copytree(TINY_MODEL, "HuggingFaceTB/SmolLM2-135M-Instruct"))
        _write_vision_model("HuggingFaceTB/SmolVLM-256M-Instruct")
        Path("original").mkdir()
        Path("original/tokenizer.model").symlink_to(llama3_tiktoken_file())
        _write_data()
        tokenmill.Recipe(model="M", sources=["chats.jsonl"]).save("mix.yaml")
        packed = {"model": "M", "max_length": 256, "pack": True}
        tokenmill.build("examples/chats.jsonl", output="out", **packed)
        tokenmill.build("examples/chats.jsonl", output="trees", tree=True, **packed)
    return folder


_CALL = {"id": "1", "function": {"name": "Bash", "arguments": '{"command": "date"}'}}
_WITH_A_CALL = [
    {"role": "user", "content": "What day is it?"},
    {"role": "assistant", "tool_calls": [_CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "Monday"},
    {"role": "assistant", "content": "It is Monday."},
]


def _write_data():
    from PIL import Image

    for name in map(Path, _CHATS):
        name.parent.mkdir(exist_ok=True)
        write_jsonl(name, [chat(*pair) for pair in _SUMS])
    rows = {
        "pairs.jsonl": [{"prompt": q, "chosen": a, "rejected": "No idea."} for q, a in _SUMS],
        "raft.jsonl": [{"instruction": f"{a}\n{q}", "cot_answer": a} for q, a in _SUMS],
        "a.jsonl": [{"input": q, "output": a} for q, a in _SUMS[:10]],
        "b.jsonl": [{"input": q, "output": a} for q, a in _SUMS[10:]],
        "lines.txt": [question for question, _ in _SUMS],
        "faq.csv": ["Q,A", *map(",".join, _SUMS)],
        "chats.json": [chat("<image>What colour?", "Red.") | {"images": ["red.png"]}],
        "mix.json": [{"a.jsonl": 2.5, "b.jsonl": 0.5}],
        "data/dataset_info.json": [{"NAME": {"file_name": "chats.jsonl", "formatting": "openai"}}],
    }
    Path("runs").mkdir()
    rows["runs/proxy.jsonl"] = list(_proxy_log())
    Path("sessions").mkdir()
    rows["sessions/one.jsonl"] = LOG_FORMS["claude_code"]({"messages": _WITH_A_CALL}, "one")
    for name, content in rows.items():
        write_jsonl(Path(name), content)
    Image.new("RGB", (16, 16), "red").save("red.png")


def _proxy_log():
    """Runs of two exchanges, with a line for each request."""
    for number, pair in enumerate(_SUMS):
        for so_far in (chat(*pair), chat(*pair, "Sure?", "Yes.")):
            request, response = request_and_response(so_far, "anthropic")
            facts = {"reward": number % 2, "task_id": f"sum-{number}"}
            yield {"request": request, "response": response, **facts}


def _add_telechat_tokens(folder):
    import sentencepiece
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(_ROLE_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=map(" ".join, _SUMS),
        model_writer=model,
        model_type="bpe",
        vocab_size=300,
        byte_fallback=True,
        normalization_rule_name="identity",
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())


def _write_vision_model(folder):
    import transformers

    tokenizer = _tokenizer()
    tokenizer.add_tokens(["<image>"], special_tokens=True)
    tokenizer.chat_template = None
    template = (
        "{% for m in messages %}<|im_start|>{{ m.role + '\\n' }}{% for part in m.content %}"
        "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}<|im_end|>{% endfor %}"
        "{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"
    )
    images = transformers.SiglipImageProcessorPil(size={"height": 16, "width": 16})
    transformers.LlavaProcessor(images, tokenizer, 4, "full", template).save_pretrained(folder)


def _tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(TINY_MODEL)


def _llama3_like_tokenizer():
    tokenizer = _tokenizer()
    headers = ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
    tokenizer.add_tokens(headers, special_tokens=True)
    return tokenizer


def _model():
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    return LlamaForCausalLM(LlamaConfig(vocab_size=704, num_hidden_layers=1, **sizes))


def _trl():
    import trl

    return SimpleNamespace(SFTConfig=partial(trl.SFTConfig, use_cpu=True, bf16=False))


def _transformers():
    import transformers

    return transformers


def _tokenmill():
    import tokenmill.torch

    return tokenmill


def _data():
    import datasets

    return datasets.load_from_disk("out")


def _dataset():
    import datasets

    return datasets.Dataset.from_list([chat(*pair) for pair in _SUMS])


def _examples():
    question, answer = turns(*_SUMS[0])
    return {"prompt": [[question]], "response": [[answer]], "system": [""], "tools": [""]}


# Each is made only for a block that uses it.
GIVEN = {
    "M": lambda: "M",
    "MODEL": lambda: "MODEL",
    "args": lambda: _transformers().TrainingArguments("trained", use_cpu=True, report_to=[]),
    "data": _data,
    "data_args": lambda: SimpleNamespace(
        cutoff_len=128, reserved_label_len=1, train_on_prompt=False
    ),
    "dataset": _dataset,
    "examples": _examples,
    "model": _model,
    "processor": lambda: None,
    "tokenized": lambda: _data()["train"],
    "tokenizer": _llama3_like_tokenizer,
    "tokenmill": _tokenmill,
    "transformers": _transformers,
    "trl": _trl,
}
