"""What a segment is: a lesion or a reference region, and in which organ."""

import re
from dataclasses import replace

from shortpet.core.segments import Segment, Segments
from shortpet.imaging.resample import segments_on

OTHER = "other"
_ORGANS = {
    "lymph node": r"lymph\w*|nod(e|es|al)|ln",
    "bone": r"bones?|bony|osseous|skelet\w*|ribs?|vertebra\w*|spine|sacrum|sternum|femur|humerus"
    r"|hip|scapula|clavic\w*|skull",
    "liver": r"liver|hepatic",
    "lung": r"lungs?|pulmonary(?! (vein|arter))",
}
_REFERENCE = re.compile(r"\b(ref|reference|background|blood pool)\b|^(body|liver sphere)$")


def words_of(name: str) -> str:
    """`lymph node 2` for `LymphNode_2`."""
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def is_lesion(segment: Segment) -> bool:
    """False for `Liver reference`, `Background`, `Blood pool`, `Body` and the like."""
    words = words_of(segment.name)
    return not _REFERENCE.search(words) or bool(re.search("lesion|tumou?r", words))


def is_candidate(segment: Segment) -> bool:
    """Whether a threshold proposed it and no reader has accepted it yet."""
    return bool(re.fullmatch(r"Candidate \d+", segment.name))


def organ_named(name: str) -> str | None:
    words = words_of(name)
    return next(
        (organ for organ, terms in _ORGANS.items() if re.search(rf"\b({terms})\b", words)), None
    )


def categorised(segments: Segments, organs: Segments | None = None) -> Segments:
    """Each with a category: the reader's, else its name's, else that of the organ holding it."""
    known = [] if organs is None else [organ for organ in organs if organ_named(organ.name)]
    if organs is not None:
        known = list(segments_on(Segments(organs.geometry, known), segments.geometry))

    def by_overlap(segment: Segment) -> str:
        shares = {OTHER: segment.voxel_count / 4}
        for organ in known:
            category = organ_named(organ.name) or OTHER
            shares[category] = shares.get(category, 0) + segment.overlap(organ)
        return max(shares, key=lambda category: shares[category])

    def category(segment: Segment) -> str:
        given = segment.category and (organ_named(segment.category) or segment.category.lower())
        return given or organ_named(segment.name) or by_overlap(segment)

    return Segments(segments.geometry, [replace(s, category=category(s)) for s in segments])
