"""A review as Markdown for GitHub: the body of the review, and the comment for one finding."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from teamtree.phrases import counted
from teamtree.render import reviews_digest as digest
from teamtree.render.markdown import COMMENT_LIMIT, block_size, code, fenced, inline
from teamtree.render.prose import clipped, phrase, prose
from teamtree.review.model import Finding, Review, Standing

_SPARE = 3_000  # For headings, the notes on what was cut, and the poster's hidden marker.
_PATHS_IN_BLOCK = 25


@dataclass(frozen=True)
class _Item:
    """Markdown that is kept or cut whole, so that no fence is left open."""

    full: str
    brief: str = ""
    count: int = 1


def review_markdown(review: Review, *, omit: Collection[str] = ()) -> str:
    """The review, short enough for GitHub. The findings in `omit` are posted inline, and only counted."""
    warning = digest.warning(review)
    alarm = [f"**{_short(warning, 500)}**"] * bool(warning)
    opening = [
        *alarm,
        f"## Review of {_short(review.subject)}",
        f"{digest.headline(review)} {digest.coverage(review)}",
    ]
    if inlined := sum(finding.id in omit for finding in review.findings):
        opening.append(f"Posted inline, and not repeated here: {counted(inlined, 'finding')}.")
    closing = ["---", _short(digest.facts(review), 500), *alarm]
    sections = {
        (title, "finding"): [_item(each) for each in digest.findings(review, status) if each.id not in omit]
        for status, title in digest.TITLES.items()
    }
    verdict = f"The lead's verdict{' on the part that was done' * bool(warning)}"
    sections[verdict, "verdict"] = [_Item(_long(review.summary, 6_000))] * bool(review.summary.strip())
    sections["Failed reviewers", "reviewer"] = [
        _Item(f"- {_short(each)}") for each in digest.failures(review)
    ]
    sections["Not read in full", "file"] = list(_gaps(review))
    room = COMMENT_LIMIT - _SPARE - sum(map(block_size, opening + closing))
    return "\n\n".join(
        [*opening, *_fitted({key: items for key, items in sections.items() if items}, room), *closing]
    )


def finding_markdown(finding: Finding) -> str:
    """The comment that goes on the finding's own lines, which it therefore does not quote."""
    where = [_where(finding)] * (not finding.in_diff)
    return _joined(_title(finding), *where, _long(finding.body, 30_000), _judgement(finding))


def _item(finding: Finding) -> _Item:
    brief = f"{_title(finding)}\n{_where(finding)}"
    if finding.status is Standing.REFUTED:
        return _Item(_joined(brief, _judgement(finding)), brief)
    quote = fenced(clipped(finding.quote.rstrip("\r\n"), 1_000))
    return _Item(_joined(brief, quote, _long(finding.body, 8_000), _judgement(finding)), brief)


def _title(finding: Finding) -> str:
    standing = f", {finding.status}" * (finding.status is not Standing.UPHELD)
    return f"**{finding.severity.capitalize()}{standing}:** {phrase(clipped(finding.title, 300))}"


def _where(finding: Finding) -> str:
    return " ".join(
        [code(clipped(digest.place(finding), 500)), *(f"({mark})" for mark in digest.marks(finding))]
    )


def _judgement(finding: Finding) -> str:
    return _joined(f"_{_short(digest.credit(finding))}_", _long(finding.reason, 3_000))


def _gaps(review: Review) -> Iterator[_Item]:
    for why, paths in digest.gaps(review).items():
        for start in range(0, len(paths), _PATHS_IN_BLOCK):
            some = paths[start : start + _PATHS_IN_BLOCK]
            yield _Item(f"- {_short(why)}: {', '.join(map(code, some))}", count=len(some))


def _fitted(sections: dict[tuple[str, str], list[_Item]], room: int) -> list[str]:
    """Each section has an equal share of `room`, and short ones pass theirs on to long ones."""
    kept = {}
    for done, key in enumerate(
        sorted(sections, key=lambda key: sum(block_size(i.full) for i in sections[key]))
    ):
        kept[key] = _section(sections[key], key[1], room // (len(sections) - done))
        room -= sum(map(block_size, kept[key]))
    return [block for key in sections for block in (f"### {key[0]}", *kept[key])]


def _section(items: list[_Item], noun: str, room: int) -> list[str]:
    """Names as many items as fit, then gives details from the first on."""
    kept = []
    for item in items:
        if (size := block_size(item.brief or item.full)) <= room:
            kept.append(item)
            room -= size
    blocks, shortened = [], 0
    for item in kept:
        extra = block_size(item.full) - block_size(item.brief or item.full)
        blocks.append(item.full if extra <= room else item.brief)
        shortened += extra > room
        room -= extra * (extra <= room)
    missing = sum(item.count for item in items) - sum(item.count for item in kept)
    cuts = [counted(missing, noun)] * bool(missing) + [f"the details of {counted(shortened, noun)}"] * bool(
        shortened
    )
    return blocks + [f"_Cut to fit a comment: {', and '.join(cuts)}. `--json` has everything._"] * bool(cuts)


def _short(text: str, most: int = 300) -> str:
    return inline(clipped(text, most))


def _long(text: str, room: int) -> str:
    """A model's text in about `room` bytes. Escapes can make it many times longer than it was."""
    most = room
    while block_size(markdown := prose(clipped(text, most))) > room + 100:
        most //= 2
    return markdown


def _joined(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks))
