"""Commands that need no host."""

import json
import sys
from argparse import Namespace

from rackwright.blueprints.render import render as render_files
from rackwright.cli.output import findings_as_json, plural, print_json, print_warnings
from rackwright.cli.parser import EXAMPLES
from rackwright.common.errors import RackwrightError
from rackwright.inventory import accepting, document, load
from rackwright.inventory.findings import Finding
from rackwright.inventory.schema import schema_text
from rackwright.model.access import left_open
from rackwright.rolekit.templates import shipped


def init(arguments: Namespace) -> int:
    folder = EXAMPLES / (arguments.example or "lab")
    example = (folder / load.FILE_NAME).read_text(encoding="utf-8")
    if not arguments.example:
        example += shipped("new-site.yaml")
    files = {
        **{path.name: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.csv"))},
        load.FILE_NAME: f"# yaml-language-server: $schema=cluster.schema.json\n{example}",
        "cluster.schema.json": schema_text(),
        ".github/workflows/rehearse.yml": shipped("rehearse.yml"),
    }
    paths = {arguments.directory / name: text for name, text in files.items()}
    if existing := [path for path in paths if path.exists()]:
        raise RackwrightError(f"{existing[0]} already exists", "name another folder")
    for path, text in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        print(f"wrote {path}")
    print(f"Edit {load.FILE_NAME}, then run: rackwright check {arguments.directory}")
    return 0


def schema(arguments: Namespace) -> int:
    print(schema_text(), end="")
    return 0


def check(arguments: Namespace) -> int:
    loaded = load.check(arguments.inventory)
    cluster, warnings = loaded.cluster, [*loaded.warnings, *loaded.notes]
    # Only `check` says this, so that other commands stay quiet on a site that has always run so.
    if problem := left_open(cluster):
        line, key = document.locate(loaded.document, problem.path)
        warnings.append(Finding(line, problem.cause, problem.fix, key, warning=True))
    unused = accepting.unused(cluster, loaded.document, warnings)
    warnings = accepting.still_open(cluster, warnings)
    counts = {
        "node": len(cluster.nodes),
        "GPU": sum(node.gpu_count for node in cluster.nodes),
        "partition": len(cluster.partitions),
        "user": len(cluster.inventory.users),
    }
    if arguments.json:
        totals = {f"{noun.lower()}s": count for noun, count in counts.items()}
        problems = findings_as_json(cluster.file, warnings + unused)
        print_json({"ok": True, "name": cluster.name, **totals, "problems": problems})
    else:
        print_warnings(cluster.file, warnings + unused)
        if warnings and sys.stderr.isatty():
            entry = f"{json.dumps(accepting.name_of(warnings[0]))}: YOUR REASON"
            print(f"To accept a warning, add accepted_warnings: {{{entry}}}", file=sys.stderr)
        print(
            f"{cluster.name} is valid: {', '.join(plural(n, noun) for noun, n in counts.items())}"
        )
    return 0


def render(arguments: Namespace) -> int:
    loaded = load.check(arguments.inventory)
    print_warnings(loaded.cluster.file, accepting.still_open(loaded.cluster, loaded.warnings))
    nodes = loaded.cluster.select(arguments.limit)
    count = render_files(loaded.cluster, nodes, arguments.out)
    if arguments.json:
        print_json({"ok": True, "out": str(arguments.out), "hosts": len(nodes), "files": count})
    else:
        print(f"wrote {plural(count, 'file')} for {plural(len(nodes), 'host')} to {arguments.out}")
    return 0
