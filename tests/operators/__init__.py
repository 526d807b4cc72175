"""Calls of every operator, gathered from a module per family, for the tests that all must pass."""

from tests.operators import (
    anchors,
    boxes,
    images,
    postprocess,
    proposals,
    rearrange,
    region_pool,
    upsample,
)

_FAMILIES = anchors, boxes, images, postprocess, proposals, rearrange, region_pool, upsample


def _gathered(table):
    rows = [row for family in _FAMILIES for row in getattr(family, table, {}).items()]
    assert len(dict(rows)) == len(rows), f"a name in {table} is taken twice"
    return dict(rows)


SAMPLES = _gathered("SAMPLES")
# Functions of one scalar argument, which give different results for 2 and 3, or False and True.
INTS, NUMBERS, BOOLS, MODULES = map(_gathered, ["INTS", "NUMBERS", "BOOLS", "MODULES"])


def words_for(sample_name):
    """The values that the string arguments of its family take."""
    (family,) = (each for each in _FAMILIES if sample_name in each.SAMPLES)
    return getattr(family, "WORDS", [])
