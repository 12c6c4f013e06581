"""datatrove's four MinHash stages, with its defaults. Prints the ids of the rows that it drops.

Usage: with_datatrove_minhash.py INPUT_FOLDER WORK_FOLDER. Each input file gets a process.
"""

import json
import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter


def main(data: Path, work: Path) -> None:
    files, reader = len(list(data.iterdir())), JsonlReader(str(data))
    names = ("signatures", "buckets", "clusters", "dropped")
    signatures, buckets, clusters, dropped = (str(work / name) for name in names)
    writer = JsonlWriter(dropped, compression=None)
    stages = [
        ([reader, minhash.MinhashDedupSignature(signatures)], files),
        ([minhash.MinhashDedupBuckets(signatures, buckets)], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster(buckets, clusters)], 1),
        ([reader, minhash.MinhashDedupFilter(clusters, writer)], files),
    ]
    for number, (steps, tasks) in enumerate(stages):
        # A fork imports nothing again, which is quicker than its default way to start workers.
        LocalPipelineExecutor(
            steps, tasks, min(files, tasks), f"{work}/logs{number}", start_method="fork"
        ).run()
    lines = [line for file in Path(dropped).glob("*") for line in file.read_bytes().splitlines()]
    print(json.dumps([int(json.loads(line)["id"]) for line in lines]))


if __name__ == "__main__":
    # spaCy imports torch if it can, which takes seconds that datatrove does not need.
    sys.modules["torch"] = None
    main(*map(Path, sys.argv[1:]))
