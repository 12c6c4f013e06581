"""datatrove's tokenizer for plain text. It writes one stream of ids, with no labels or rows."""

import json
from pathlib import Path

import numpy as np
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens.tokenizer import DocumentTokenizer
from serving import Job, serve


def prepare(job: Job) -> tuple[Path, DocumentTokenizer]:
    """One file is one task, in which `tokenizers` uses every core."""
    data, model, output = Path(job.data), Path(job.model), Path(job.folder, "out")
    writer = DocumentTokenizer(
        str(output),
        str(model / "tokenizer.json"),
        eos_token=json.loads((model / "tokenizer_config.json").read_bytes())["eos_token"],
        shuffle_documents=False,
    )
    reader = JsonlReader(str(data.parent), glob_pattern=data.name)
    LocalPipelineExecutor([reader, writer], logging_dir=f"{job.folder}/logs").run()
    return output, writer


def count(made: tuple[Path, DocumentTokenizer]) -> dict[str, int]:
    output, writer = made
    (file,) = output.glob("*.ds")
    ids = np.fromfile(file, f"<u{writer.token_size}")
    return {"tokens": len(ids), "trained": len(ids), "id_sum": int(ids.sum())}


if __name__ == "__main__":
    serve(prepare, count)
