"""How much one file may hold. docs/importing.md states the same figures."""

from runner.errors import TooLarge

MB = 1_000_000
MOST_BYTES = 50 * MB
MOST_ROWS = 200_000
MOST_COLUMNS = 500
LONGEST_ROW = 1 * MB
HEADER_WITHIN = 100  # rows from the top

# A workbook, once unpacked. Its sheets are streamed, but its texts and styles are held in memory.
MOST_UNPACKED = 250 * MB
MOST_SHARED_TEXT = 40 * MB
MOST_STYLES = 8 * MB


def too_many_bytes() -> TooLarge:
    return TooLarge(f"The file is larger than the limit of {MOST_BYTES // MB} MB. Split it into smaller files.")


def too_many_rows() -> TooLarge:
    return TooLarge(f"The file has more than the limit of {MOST_ROWS:,} rows. Split it into smaller files.")


def too_long_a_row() -> TooLarge:
    return TooLarge(f"The file has a row of more than {LONGEST_ROW // MB} MB. Check that it is the right file.")
