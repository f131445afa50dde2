"""What clients may rely on in the OpenAPI document, as one line of facts for each operation and each schema.

After adding to the API, record the additions with `python -m tests.service.operation.summary`.
"""

import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.service.harness import Site

RECORD = Path(__file__).with_name("promised.json")


def _types(schema, at):
    """A fact for each field, each type that it takes, and each value of an enumeration."""
    if "$ref" in schema:
        yield f"{at}:{schema['$ref'].rpartition('/')[2]}"
    if values := schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield from (f"{at}={value}" for value in values)
    elif "type" in schema and "properties" not in schema:
        yield f"{at}:{schema['type']}"
    for member in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        yield from _types(member, at)
    for item in (schema.get("items"), schema.get("additionalProperties"), *schema.get("prefixItems", ())):
        if isinstance(item, dict):
            yield from _types(item, f"{at}[]")
    for name, field in schema.get("properties", {}).items():
        yield from list(_types(field, f"{at}.{name}")) or [f"{at}.{name}"]


def _operation(operation):
    yield f"id={operation['operationId']}"
    for parameter in operation.get("parameters", ()):
        yield from _types(parameter["schema"], f"{parameter['in']}.{parameter['name']}")
    successes = {status: response for status, response in operation["responses"].items() if int(status) < 400}
    yield from successes
    for place, message in {"body": operation.get("requestBody", {}), **successes}.items():
        for media_type, content in message.get("content", {}).items():
            yield from _types(
                content.get("schema", {}), place if media_type == "application/json" else f"{place}({media_type})"
            )


def summarize(document):
    facts = {
        f"{method.upper()} {path}": _operation(operation)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    }
    facts |= {name: _types(schema, "") for name, schema in document["components"]["schemas"].items()}
    return {name: sorted(set(found)) for name, found in sorted(facts.items())}


def lost(promised, summary):
    gone = [name for name in promised if name not in summary]
    return gone + [f"{name} {fact}" for name in summary for fact in promised.get(name, ()) if fact not in summary[name]]


def main():
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
        summary = summarize(site.serve("--no-worker").get("/openapi.json").json())
    if RECORD.exists() and (broken := lost(json.loads(RECORD.read_text()), summary)) and "--force" not in sys.argv:
        sys.exit("\n".join(["Clients may rely on these. If no release had them, pass --force.", *broken]))
    lines = [f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in summary.items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
