"""Limits on what a data file may hold. Each is checked while reading, so that a bad file is refused early."""

MAX_ROW_SIZE = 4_000_000  # This counts characters, or bytes in Parquet and hub data sets.
MAX_DEPTH = 64  # Lists and objects may nest this deep, counting the row itself.
MAX_EXPANSION = 250  # A compressed file may expand this many times. Text gives 3 to 10.
EXPANSION_GRACE = 16_000_000  # A compressed file may unpack to this many bytes at any ratio.

TOO_LONG = f"the row is over the size limit of {MAX_ROW_SIZE:,} characters; split it or remove it"
TOO_PACKED = f"it unpacks to over the limit of {MAX_EXPANSION} times its size; unpack it first"
TOO_DEEP = f"the row is nested deeper than the limit of {MAX_DEPTH} levels"
