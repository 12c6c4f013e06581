from tokenmill._config.reading import Reading
from tokenmill._input import find, read_file
from tokenmill._input.formats import blocks


def test_lines_are_counted_through_the_blocks_of_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 32)
    lines = [f'{{"line": {line}}}' for line in range(1, 41)]
    lines[9], lines[29] = "", '{"line": '
    (tmp_path / "rows.jsonl").write_text("\n".join(lines))
    [file] = find(tmp_path / "rows.jsonl", Reading())

    parts = list(read_file(file))

    assert len(parts) > 10
    found = [line for rows in parts for line in rows.lines]
    assert found == [value["line"] for rows in parts for value in rows.values]
    assert len(found) == 38
    assert [line for rows in parts for line, _ in rows.invalid] == [30]
