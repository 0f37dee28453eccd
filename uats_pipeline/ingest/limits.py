"""The largest input that is accepted. NIPS-EDU has 16 million rows and unpacks to about 3 GB."""

from uats_pipeline.errors import UatsError

MAX_BYTES = 16 * 2**30
MAX_FILES = 10_000
MAX_ROWS = 200_000_000
MAX_COLUMNS = 100_000
MAX_CELL_CHARACTERS = 2**20
# Logs pack 5 to 50 times. Past this size, an archive that packs far better is refused without unpacking it all.
MAX_PACKING_RATIO = 200
ANY_RATIO_UP_TO_BYTES = 2**28


def refuse_past(limit: int, amount: int, unit: str, name: str) -> None:
    if amount > limit:
        raise UatsError(f"{name} is past the limit of {limit:,} {unit}. Split it, or keep only the part you need.")


def unpacked_limit(packed_bytes: int) -> int:
    return min(max(packed_bytes * MAX_PACKING_RATIO, ANY_RATIO_UP_TO_BYTES), MAX_BYTES)
