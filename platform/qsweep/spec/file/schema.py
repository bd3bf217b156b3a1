"""The sweep file's JSON Schema, for editors. `make schema` writes it to docs/."""

import json
from typing import Any

from qsweep.spec.file.model import SweepSpec
from qsweep_algos.catalog import AGENTS, built_in_agent

_DOMAIN = {"$ref": "#/$defs/Domain"}


def sweep_schema() -> dict[str, Any]:
    schema = SweepSpec.model_json_schema()
    schema["required"].remove("name")  # the file's stem stands in
    schema["properties"]["algorithm"]["examples"] = [*AGENTS, "PPO", "module:Class"]
    schema["properties"]["folder"] = {"type": "string"}  # taken out as the file is read
    schema["$defs"]["Domain"] = _domain()
    schema["allOf"] = []
    for name in AGENTS:
        config = built_in_agent(name).settings_type.model_json_schema()
        schema["$defs"] |= {key: _sweepable(part) for key, part in config.pop("$defs").items()}
        config["properties"]["lr"] = config["properties"]["step_size"]
        schema["allOf"].append(
            {
                "if": {
                    "properties": {"algorithm": {"const": name}},
                    "required": ["algorithm"],
                    "not": {"required": ["methods"]},
                },
                "then": {"properties": {"config": {"anyOf": [_sweepable(config), _DOMAIN]}}},
            }
        )
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _domain() -> dict[str, Any]:
    options = {"type": "array", "minItems": 1}
    ends = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
    return {
        "type": "object",
        "properties": dict.fromkeys(("grid_search", "choice"), options)
        | dict.fromkeys(("uniform", "loguniform", "randint"), ends),
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }


def _sweepable(schema: Any) -> Any:
    """Lets a domain stand wherever a value can."""
    if isinstance(schema, list):
        return [_sweepable(part) for part in schema]
    if not isinstance(schema, dict):
        return schema

    def either(part: Any) -> dict[str, Any]:
        return {"anyOf": [_sweepable(part), _DOMAIN]}

    changed: dict[str, Any] = {}
    for key, part in schema.items():
        if key == "properties":
            changed[key] = {name: either(value) for name, value in part.items()}
        elif key == "prefixItems":
            changed[key] = [either(value) for value in part]
        else:
            changed[key] = either(part) if key == "items" else _sweepable(part)
    return changed


if __name__ == "__main__":
    print(json.dumps(sweep_schema(), indent=1, ensure_ascii=False))
