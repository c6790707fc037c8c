"""What a file may hold. Each limit is checked while reading, so that a refusal is quick."""

MAX_ROW_SIZE = 4_000_000  # characters; bytes in Parquet and hub data sets
MAX_DEPTH = 64  # lists and objects inside one another, the row included
MAX_EXPANSION = 250  # of a gzip file; text gives 3 to 10, and the format allows about 1,000
EXPANSION_GRACE = 16_000_000  # bytes that a gzip file may unpack to at any ratio

TOO_LONG = f"the row is over the size limit of {MAX_ROW_SIZE:,} characters; split it or remove it"
TOO_DEEP = f"the row is nested deeper than the limit of {MAX_DEPTH} levels"
