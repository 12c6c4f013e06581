"""The columns and settings for TRL's SFT, DPO and KTO trainers."""

from tokenmill._output.batch import OutputRows
from tokenmill._output.preference_columns import answer_ids, is_good, prompt_ids
from tokenmill._output.trainer import USUAL_COLUMNS, Columns, Output, Trainer

# DPOTrainer and KTOTrainer do not accept tokenized data, so a subclass skips their tokenizing.
_DPO = [
    "class Trainer(trl.DPOTrainer):",
    "    def _prepare_dataset(self, rows, *_): return rows",
    "",
    "args = trl.DPOConfig(max_length=None)",
]
# KTO estimates its KL term by pairing each prompt with the previous row's answer.
_KTO = [
    "def mismatched(ids): return {'KL_completion_ids': ids[-1:] + ids[:-1]}",
    "",
    "class Trainer(trl.KTOTrainer):",
    "    def _prepare_dataset(self, rows, _, args, name):",
    "        return rows.shuffle(args.seed).map(mismatched, input_columns='completion_ids',",
    "            batched=True, batch_size=args.per_device_train_batch_size)",
    "",
    "args = trl.KTOConfig(max_length=None)",
]


def _settings(output: Output) -> list[str]:
    # By default it cuts rows at 1024 tokens, and its own packing would erase our boundaries.
    # Without padding_free, TRL before 1.20 ignores those boundaries, and so do recurrent layers.
    packed = ", padding_free=True" if output.packed else ""
    sft = [f"args = trl.SFTConfig(packing=False, max_length=None{packed})"]
    trainer = "trl.SFTTrainer(model, args" if output.kind == "plain" else "Trainer(model, args=args"
    return [
        "import datasets, transformers, trl",
        f"data = {output.load_call()}",
        *output.tokenizer_lines(),
        *{"plain": sft, "pairs": _DPO, "rated": _KTO}[output.kind],
        f"trainer = {trainer}, processing_class=tokenizer,",
        f"    {output.dataset_arguments()})",
    ]


_COLUMNS: Columns = {"input_ids": OutputRows.input_ids, "labels": OutputRows.labels}

TRAINER = Trainer(
    _settings,
    _COLUMNS,
    packed_columns={**_COLUMNS, "seq_lengths": OutputRows.segment_lengths},
    padded_columns=USUAL_COLUMNS,
    ignores_attention_mask=True,
    uses_transformers_models=True,
    takes_our_collator=True,
    preferences={
        "pairs": {
            "prompt_ids": prompt_ids("chosen"),
            "chosen_ids": answer_ids("chosen"),
            "rejected_ids": answer_ids("rejected"),
        },
        # No `labels`, so that a fine-tuning trainer cannot learn the bad answers by mistake.
        "rated": {
            "prompt_ids": prompt_ids("only"),
            "completion_ids": answer_ids("only"),
            "label": is_good,
        },
    },
)
