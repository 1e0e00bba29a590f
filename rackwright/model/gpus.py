"""GPUs in the inventory, and the catalogue that supplies their facts."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from rackwright.errors import BadValueError, quoted, suggest
from rackwright.model.data import read_table
from rackwright.model.units import Size
from rackwright.model.values import Label, Scalar, Section, matching, whole_number

CATALOGUE: dict[str, dict[str, str]] = read_table(__file__, "gpus.yaml")
_FACTS = ("type", "architecture", "memory")


def _parse_model(text: str) -> str:
    """Folds 'NVIDIA A100-SXM4-80GB' and 'RTX4090' onto the catalogue's spelling."""
    words = re.split(r"[\s_-]+", text.lower())
    name = "-".join(word for word in words if word not in ("nvidia", "tesla", "geforce"))
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{0,62}", name):
        raise BadValueError(f"{quoted(text)} is not a GPU model", "write it like h100-pcie-80gb")
    bare = name.replace("-", "")
    return next((model for model in CATALOGUE if model.replace("-", "") == bare), name)


class GpuSet(Section):
    """Identical GPUs in one node."""

    model: Annotated[str, Scalar(_parse_model, type="string", examples=list(CATALOGUE))]
    """A model from the catalogue; any other needs type, architecture and memory."""
    count: Annotated[int, whole_number(1, 64)] = 1
    type: Annotated[
        str, matching(r"[a-z][a-z0-9_.-]{0,31}", "a GRES type", "use a lower-case word, like a100")
    ] = ""
    """The name in --gres=gpu:TYPE:1."""
    architecture: Label = ""
    memory: Size = 0
    """Of one GPU."""

    @model_validator(mode="before")
    @classmethod
    def _fill_from_catalogue(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(data.get("model"), str):
            return data
        model = _parse_model(data["model"])
        if model in CATALOGUE or all(fact in data for fact in _FACTS):
            return {**CATALOGUE.get(model, {}), **data}
        if variants := [name for name, card in CATALOGUE.items() if card["type"] == model]:
            raise BadValueError(
                f"{quoted(data['model'])} names a family of cards, not one model",
                "use one of: " + ", ".join(variants),
            )
        raise BadValueError(
            f"{quoted(data['model'])} is not in the GPU catalogue",
            f"{suggest(model, CATALOGUE)} (for another card, add {', '.join(_FACTS)})",
        )


def _as_sets(value: object) -> object:
    return [value] if isinstance(value, dict) else value


GpuSets = Annotated[
    list[GpuSet], BeforeValidator(_as_sets, json_schema_input_type=GpuSet | list[GpuSet])
]
