"""Merge one file, and hold the result to what its sides were: it parses, and defines nothing twice."""

from codecs import BOM_UTF8

from teamtree.merge.resolver.languages import language_of
from teamtree.merge.resolver.model import Attempt, Declined, FileConflict, pick
from teamtree.merge.resolver.syntax import read, strictly_parses
from teamtree.merge.resolver.tokens import lex, words
from teamtree.merge.resolver.weave import Weaver


class Merger:
    """A file's three versions, read once for every attempt. Raises Declined."""

    def __init__(self, file: FileConflict) -> None:
        texts = [file.base or b"", file.ours, file.theirs]
        self.language = language_of(file.path)
        if any(b"\0" in text for text in texts):
            raise Declined("a binary file")
        if file.base is None and not self.language.grammar and not self.language.prose:
            raise Declined("two new files of one name, and no grammar to judge their sum")
        endings = {text.split(b"\n", 1)[0].endswith(b"\r") for text in texts[1:] if b"\n" in text}
        if len(endings) > 1:
            raise Declined("the sides end their lines differently")
        self.newline = b"\r\n" if True in endings else b"\n"
        self.mark = BOM_UTF8 if pick(*(text.startswith(BOM_UTF8) for text in texts)) else b""
        texts = [text.removeprefix(BOM_UTF8) for text in texts]
        readings = [read(text, self.language) for text in texts]
        base, ours, theirs = (
            words(text) if self.language.prose else lex(text, reading.marks)
            for text, reading in zip(texts, readings, strict=True)
        )
        self.runs = base, ours, theirs
        self.texts, self.readings = texts, readings

    def merge(self, attempt: Attempt) -> bytes:
        merged = Weaver(self.language, self.newline, attempt).lines(self.runs)
        result, (base, ours, theirs) = read(merged, self.language), self.readings
        # Syntax that a parser does not know is excused only as far as the base had it too, or both sides do.
        if result.errors > min(
            max(base.errors, min(ours.errors, theirs.errors)), max(ours.errors, theirs.errors)
        ):
            raise Declined("the result does not parse")
        if not strictly_parses(merged, self.language) and any(
            strictly_parses(text, self.language) for text in self.texts if text.strip()
        ):
            raise Declined("the result does not parse")
        for name, count in result.names.items():
            if count > max(1, ours.names[name], theirs.names[name]):
                raise Declined(f"{name[-1].decode(errors='replace')} would be defined twice")
        return self.mark + merged
