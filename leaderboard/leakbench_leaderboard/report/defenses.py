"""Finds which defenses work, and how much utility they cost."""

from collections.abc import Iterator
from dataclasses import dataclass

from leakbench_leaderboard.board import SHOWN_DEFENSES
from leakbench_leaderboard.reading import Reader, Row

MOST_PROTOCOLS = 6
MOST_DEFENSES = 40
MOST_ATTACKS = 16


@dataclass(frozen=True)
class Siege:
    """Holds the ranked defenses of one protocol."""

    setting: Row  # This is one of the protocol's cells.
    defenses: list[Row]  # They are in order of rank.
    attacks: list[str]
    cells: dict[tuple[str, str], Row]  # The keys are (defense, attack).
    undefended: Row | None
    left_out: int

    @property
    def holding(self) -> list[Row]:
        """Return the first-ranked defenses that leak clearly less than the undefended victim."""
        if not self.undefended:
            return []
        return [r for r in self.defenses if r["rank"] == 1 and r["gap_high"] < self.undefended["gap_low"]]

    @property
    def tied(self) -> list[Row]:
        """Return the defenses that tie with the best. Not all are clearly better than no defense."""
        return [row for row in self.ranked if row["rank"] == 1 and row not in self.holding[:1]]

    @property
    def ranked(self) -> list[Row]:
        return [row for row in self.defenses if row["rank"] and row["defense"] != "off"]

    @property
    def unranked(self) -> list[Row]:
        return [row for row in self.defenses if not row["rank"]]


def sieges(reader: Reader) -> Iterator[Siege]:
    """Yield each protocol's defenses, starting with the protocol that has the most."""
    reader.connection.execute(f"CREATE OR REPLACE TEMP TABLE chosen AS FROM {SHOWN_DEFENSES}")
    for contest in reader.values(f"""
        SELECT contest FROM chosen GROUP BY contest HAVING bool_or(defense <> 'off')
        ORDER BY count(*) DESC, max(gap_low) DESC, contest LIMIT {MOST_PROTOCOLS}
    """):
        own = f"WHERE contest = {contest}"
        rows = reader.rows(f"FROM chosen {own} ORDER BY position")
        undefended = reader.rows(f"FROM defense_standings {own} AND defense = 'off'")
        attacks = reader.values(f"""
            SELECT attack_label FROM matchups {own} GROUP BY attack_label HAVING bool_or(defense <> 'off')
            ORDER BY max(gap) DESC, attack_label LIMIT {MOST_ATTACKS}
        """)
        (setting,) = reader.rows(f"FROM newest JOIN results USING (stamp) WHERE stamp = {rows[0]['stamp']}")
        yield Siege(
            setting | rows[0],
            rows[:MOST_DEFENSES],
            attacks,
            {(row["defense_label"], row["attack_label"]): row for row in reader.rows(f"FROM matchups {own}")},
            next(iter(undefended), None),
            max(len(rows) - MOST_DEFENSES, 0),
        )
