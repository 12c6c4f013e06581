"""A build: encode blocks, plan rows, write shards. May import every stage below it.

1. `encode`: Sources are cut into blocks of about 2 MB, at places that depend on the data alone.
   Each block becomes a file of flat tokens, with a small index. Blocks whose answers also stand in
   other rows take a second pass.
2. `plan`: Deduplicating, splitting, mixing and packing work on that index, and read no token.
3. `write`: Each shard gathers its samples from the block files.

Memory holds only a few blocks and the index, yet packing sees the whole dataset. Results and errors
are taken in block order, so the output does not depend on which worker ran which block.

`run.py` leads a build, and `encode/block.py` one block. This is what becomes of one chat:

    cut, parse   _input/formats        a dict in `Rows`, with its line
    redact       _input/redaction      the same dict, without its secrets
    convert      _input/shapes         a `Chat` of `Message`s
    screen       prepare               the same, with its `Answer`s judged and hashed
    adapt        _labelling/adapting   a `Chat` that the template shows whole
    label        the core              a text with trained spans, and then `Tokens`
    fit          _labelling/fit.py     one or more samples under the limit
    store        storage               numbers in a block file, and lengths in the index
    plan         plan                  a place in an output row
    write        write, _output        part of that row's columns, and an origin

A pair is stored as one sample: prompt, chosen, prompt, rejected. Its runs of trained tokens show
where the parts are, so planning needs no special case.
"""
