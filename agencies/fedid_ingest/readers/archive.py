"""Shared code for the ZIP-based formats: streaming XML parsing, part relationships and shared strings."""

import posixpath
import zipfile
from array import array
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser

from fedid_core.limits import MAX_ROW_CHARACTERS
from fedid_ingest.readers.row_limits import ROW_TOO_LONG_MESSAGE, FileTooLargeError, check_expansion_ratio

_CHUNK_BYTES = 1 << 20
# The path from the root to an element: its ancestors, and then the element itself.
ElementChain = tuple[Element, ...]


@lru_cache(maxsize=1024)
def get_local_name(qualified_name: str) -> str:
    """Strip the namespace, which is the only difference between Strict and Transitional Open XML here."""
    return qualified_name.rpartition("}")[2]


def get_attributes(element: Element) -> dict[str, str]:
    return {get_local_name(name): value for name, value in element.items()}


class WorkbookArchive(zipfile.ZipFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # The declared sizes can be trusted, because zipfile never reads a part past its declared size.
        check_expansion_ratio(path.stat().st_size, sum(part.file_size for part in self.infolist()))
        self._part_names = {name.replace("\\", "/").lower(): name for name in self.namelist()}

    def open_part(self, part_name: str) -> IO[bytes]:
        """Excel ignores the case of a part's name, and some exporters rely on that."""
        return self.open(self._part_names[part_name.lower()])

    def iter_elements(self, part_name: str, *tag_names: str) -> Iterator[ElementChain]:
        """Yield each complete element whose name is in `tag_names`. Yielded elements are not retained."""
        builder = TreeBuilder()
        root = builder.start("", {})
        parser = XMLParser(target=builder)
        pending_bytes = 0
        with self.open_part(part_name) as file:
            while True:
                if chunk := file.read(_CHUNK_BYTES):
                    parser.feed(chunk)
                else:
                    parser.close()
                pending_bytes += len(chunk)
                for element_chain in _pop_complete_elements((root,), tag_names, is_incomplete=bool(chunk)):
                    pending_bytes = 0
                    if get_local_name(element_chain[-1].tag) in tag_names:
                        yield element_chain
                if not chunk:
                    return
                # The factor of 2 allows for markup and for multi-byte characters.
                if pending_bytes > 2 * MAX_ROW_CHARACTERS:
                    raise FileTooLargeError(ROW_TOO_LONG_MESSAGE)

    def read_relationships(self, part_name: str) -> dict[str, tuple[str, str]]:
        """Map each relationship id of `part_name` to the relationship's type and the target part's name."""
        directory, name = posixpath.split(part_name)
        relationships = self.iter_elements(posixpath.join(directory, "_rels", f"{name}.rels"), "Relationship")
        return {
            relationship.attrib["Id"]: (
                posixpath.basename(relationship.attrib["Type"]),
                posixpath.normpath(posixpath.join("/", directory, relationship.attrib["Target"])).lstrip("/"),
            )
            for *_, relationship in relationships
        }


def _pop_complete_elements(
    element_chain: ElementChain, tag_names: Container[str], is_incomplete: bool
) -> Iterator[ElementChain]:
    """Remove and yield the complete descendants of the last element of `element_chain`.

    If `is_incomplete`, that element is still being parsed, so its last child may be incomplete too.
    """
    parent = element_chain[-1]
    complete_children = parent[:-1] if is_incomplete else parent[:]
    del parent[: len(complete_children)]
    for child in complete_children:
        if len(child) and get_local_name(child.tag) not in tag_names:
            yield from _pop_complete_elements((*element_chain, child), tag_names, is_incomplete=False)
        yield (*element_chain, child)
    if len(parent) and get_local_name(parent[0].tag) not in tag_names:
        yield from _pop_complete_elements((*element_chain, parent[0]), tag_names, is_incomplete=True)


class SharedStringTable:
    """A workbook's shared strings in one buffer. Ten million `str` objects would take a gigabyte."""

    def __init__(self, strings: Iterable[str]) -> None:
        self._buffer, self._offsets = bytearray(), array("Q", [0])
        for text in strings:
            self._buffer += text.encode()
            self._offsets.append(len(self._buffer))

    def __getitem__(self, index: int) -> str:
        return self._buffer[self._offsets[index] : self._offsets[index + 1]].decode()
