"""A finished build, as these tests look at it."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from tokenmill import Report


@dataclass
class Built:
    folder: Path
    report: Report

    @property
    def settings(self):
        """The trainer settings that the build prints."""
        return "\n".join(self.report.trainer_settings)

    def chats_by_row(self, split="train"):
        """The numbers of the chats that each row holds, in order."""
        rows = {}
        for path in sorted(self.folder.glob(f"origins/{split}-*.arrow")):
            for origin in pa.ipc.open_file(path).read_all().to_pylist():
                rows.setdefault(origin["row"], []).append(origin["line"] - 1)
        return list(rows.values())

    def sums_by_row(self, amounts):
        return [sum(amounts[chat] for chat in chats) for chats in self.chats_by_row()]
