import bz2
import gzip
import json
import lzma
import random
import sys

import pytest

from tokenmill._base.errors import TokenmillError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ROWS = [{"text": random.Random(seed).randbytes(40).hex()} for seed in range(3000)]
DATA = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


def zstd_with_checksum(data):
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1})


@pytest.fixture(params=[gzip.compress, zstd_with_checksum, bz2.compress, lzma.compress])
def compress(request):
    return request.param


def test_compression_is_known_by_content_not_name(read_saved, compress):
    assert read_saved("a.jsonl", compress(DATA)).values == ROWS


def test_joined_members_are_all_read(read_saved, compress):
    data = compress(DATA[:1000]) + compress(b"") + compress(DATA[1000:]) + b"\0" * 8
    assert read_saved("a.jsonl", data).values == ROWS


def test_a_cut_off_file_never_passes_as_a_shorter_one(read_saved, compress):
    data = compress(DATA)
    for length in (12, len(data) // 2, len(data) - 8, len(data) - 1):
        with pytest.raises(TokenmillError, match=r"a\.jsonl: .* damaged or cut off"):
            read_saved("a.jsonl", data[:length])


@pytest.mark.parametrize("offset", [0, 500])
def test_damage_in_a_later_member_is_refused(read_saved, compress, offset):
    second = bytearray(compress(DATA))
    second[offset] ^= 0xFF
    with pytest.raises(TokenmillError, match="damaged or cut off"):
        read_saved("a.jsonl", compress(DATA) + second)


def test_a_plain_file_named_gz_is_read(read_saved):
    assert read_saved("a.jsonl.gz", DATA).values == ROWS


@pytest.mark.parametrize(
    ("name", "row", "settings"),
    [
        ("a.jsonl", '{"text": "a"}', {}),
        ("a.txt", "a", {}),
        ("a.txt", "a", {"text_unit": "paragraph"}),
        ("a.csv", "a", {}),
    ],
)
def test_millions_of_blank_lines_are_counted(read_saved, name, row, settings):
    header = "text\n" * (name == "a.csv")
    data = zstd.compress((header + row + "\n" * 3_000_001 + row).encode())
    rows = read_saved(name, data, **settings)
    assert (rows.values, rows.passed_over) == ([{"text": "a"}] * 2, {"blank": 3_000_000})
    assert rows.lines[1] - rows.lines[0] == 3_000_001


def test_blank_lines_past_the_limit_are_refused(read_saved, monkeypatch):
    monkeypatch.setattr("tokenmill._input.files.compression.MAX_BLANK_BYTES", 1 << 20)
    with pytest.raises(TokenmillError, match="over 1 MB of blank lines"):
        read_saved("a.jsonl", zstd.compress(DATA + b"\n" * 5_000_000))


def test_an_empty_file_that_was_compressed_is_not_called_damaged(read_saved, compress):
    assert read_saved("a.jsonl.gz", compress(b"")).values == []
