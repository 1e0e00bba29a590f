"""The file that tells a node's own programs which cards the inventory expects there."""

import json
from collections.abc import Sequence

from rackwright.model import Node, mig

PATH = "/etc/rackwright/gpus.json"


def text_for(node: Node) -> str:
    """The file's text, which has one entry for each card."""
    cards = []
    for gpus in node.gpus:
        card = {
            "model": gpus.model,
            "ids": gpus.card.pci_ids if gpus.card else [],
            "mig": mig.place(gpus.card, gpus.mig) if gpus.card and gpus.mig else [],
            "gres": gpus.gres_lines,
        }
        cards += [card] * gpus.count
    return json_list(cards)


def has_same_cards(old: str, new: str) -> bool:
    """Whether two versions differ only in PCI ids, as they do when the catalogue learns one."""

    def without_ids(text: str) -> list[object]:
        return [card | {"ids": []} for card in json.loads(text)]

    try:
        return without_ids(old) == without_ids(new)
    except (ValueError, TypeError):  # the file on the node is damaged
        return False


def json_list(rows: Sequence[object]) -> str:
    """A JSON list with one item on each line."""
    return "[\n" + ",\n".join(json.dumps(row) for row in rows) + "\n]\n"
