"""The descriptions that an editor shows for the inventory's keys."""

import json

import pytest

from rackwright.inventory.schema import schema_text

SCHEMA = json.loads(schema_text())
SECTIONS = {"top level": SCHEMA, **SCHEMA["$defs"]}
# Fewer words cannot say what a key is to somebody who sees nothing else.
FEWEST_WORDS = 5


def is_a_sentence(text):
    return text[:1].isupper() and text.endswith(".") and len(text.split()) >= FEWEST_WORDS


@pytest.mark.parametrize("section", SECTIONS)
def test_every_key_is_described_in_sentences(section):
    keys = SECTIONS[section].get("properties", {})
    descriptions = {name: key.get("description", "") for name, key in keys.items()}
    assert {name: text for name, text in descriptions.items() if not is_a_sentence(text)} == {}
