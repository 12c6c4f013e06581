"""An output in a store such as S3, which cannot rename.

It is made under a hidden prefix beside its place and then copied there, its markers last. So no
task of a build that was killed, or that lost its lease, can write into another build's output.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from tokenmill._base.errors import TokenmillError, UsageError
from tokenmill._output.store.contents import MARKERS, has_our_report, refuse_foreign, remove_output
from tokenmill._output.store.lease import Lease
from tokenmill._output.store.places import Remote


class OutputInStore:
    def __init__(self, target: Remote) -> None:
        parent, _, last = target.url.rpartition("/")
        if parent.endswith(":/"):
            raise UsageError(
                f"{target} is the root of a store", f"Give -o a folder in it, such as {target}/data"
            )
        self._target = target
        self.beside = Remote(f"{parent}/.{last}.tokenmill")
        # While files are being copied, this holds the name of the last.
        self._note = self.beside / "publishing"
        self._lease = Lease(self.beside / "leases", str(target))

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other builds out, and clears all that an earlier one left but its blocks."""
        self._check()
        with self._lease.held():
            self._check()
            self._clear()
            try:
                yield
            finally:
                if self._lease.is_ours():
                    self._clear()

    def publish(self, unfinished: str) -> None:
        new = self.beside / unfinished
        names = new.sizes().keys()
        markers = [name for name in MARKERS if name in names]
        self._lease.confirm()
        self._check()
        self._note.write(markers[-1].encode())
        new.copy_to(self._target, sorted(names - set(markers)))
        self._lease.confirm()
        for marker in markers:
            new.copy_to(self._target, [marker])

    def _check(self) -> None:
        entries = {name.partition("/")[0] for name in self._target.sizes()}
        is_ours = self._is_half_copied()
        refuse_foreign(str(self._target), entries, is_ours or has_our_report(self._target))
        if entries and not is_ours:
            raise TokenmillError(
                f"{self._target} holds an earlier build, and a store cannot replace it in one step",
                "Give -o another folder, or delete that one first.",
            )

    def _is_half_copied(self) -> bool:
        return self._note.exists() and not (self._target / self._note.read().decode()).exists()

    def _clear(self) -> None:
        if self._is_half_copied():
            remove_output(self._target)
        self._note.remove()
        for folder in {name.partition("/")[0] for name in self.beside.sizes()}:
            if folder.startswith("unfinished"):
                remove_output(self.beside / folder)
