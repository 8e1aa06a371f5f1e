"""Includes follow the table in docs/architecture.md."""

import re

from support import ROOT

SOURCES = ROOT / "src"


def allowed_uses():
    """By folder: itself, what its row names, and what those may use in turn."""
    rows = re.findall(
        r"^\| (?:`src/(\w+)`[^|]*|\*\*Tools\*\* )\|[^|]*\|([^|]*)\|$", (ROOT / "docs/architecture.md").read_text(), re.M
    )
    allowed, engine = {}, set()
    for folder, uses in rows:
        if not folder:
            engine = set(allowed)
            continue
        groups = {"the above": set(allowed), "all above": set(allowed), "engine": engine, "libc": set()}
        named = set().union(*(groups.get(name, {name}) for name in uses.strip().split(", ")))
        allowed[folder] = {folder}.union(*(allowed[name] for name in named))
    return allowed


def test_includes_run_one_way():
    allowed = allowed_uses()
    assert set(allowed) == {path.name for path in SOURCES.iterdir() if path.is_dir()}
    wrong = [
        f"{path.relative_to(ROOT)} includes {used}/"
        for folder, uses in allowed.items()
        for path in (SOURCES / folder).rglob("*.[ch]")
        for used in re.findall(r'^#include "([^"/]+)/', path.read_text(), re.M)
        if used not in uses
    ]
    assert not wrong
