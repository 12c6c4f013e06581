"""What the user named, to a list of files in a stable order."""

import os

from tokenmill._config.reading import Reading
from tokenmill._input.files.dataset_info import look_up
from tokenmill._input.files.file import STDIN, File, Missing
from tokenmill._input.files.folders import find_files
from tokenmill._input.formats.memory import memory_file


def find(data: object, reading: Reading) -> list[File]:
    if not isinstance(data, str | os.PathLike):
        return [memory_file(data, reading)]
    given = os.fsdecode(data)
    if data == "-":
        return [File(STDIN, reading)]
    if reading.dataset_info is not None:
        given, reading = look_up(given, reading.dataset_info, reading)
    files = find_files(given, reading)
    if all(file.size == 0 for file in files):
        what = "the file is" if len(files) == 1 else "every file is"
        raise Missing(f"{given}: {what} empty", "Check that it was saved in full.")
    return files
