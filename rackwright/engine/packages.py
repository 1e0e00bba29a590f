"""Packages are installed when missing. They are never upgraded or removed."""

from collections.abc import Iterator

from rackwright.blueprints.blueprint import Blueprint
from rackwright.engine.changes import Change, Comparison, Kind
from rackwright.model.systems import System
from rackwright.rolekit.installing import install
from rackwright.rolekit.resources import Package, Phase


def names(blueprint: Blueprint) -> list[str]:
    system = blueprint.node.system
    declared = [package for _, package in blueprint.of_type(Package)]
    return sorted({name for package in declared for name in names_of(package, system)})


def names_of(package: Package, system: System) -> list[str]:
    return [package.name] if package.is_literal else system.package_names(package.name)


def changes(comparison: Comparison) -> Iterator[Change]:
    system = comparison.blueprint.node.system
    missing = {
        name: role
        for role, package in comparison.wanted(Package)
        for name in names_of(package, system)
        if name not in comparison.observed.packages
    }
    if not missing:
        return
    wanted = tuple(sorted(missing))
    steps = [comparison.run(install(system, *wanted))]
    listed = ", ".join(wanted)
    roles = ",".join(sorted(set(missing.values())))
    reason = f"not installed: {listed}"
    yield Change(
        Phase.PACKAGES,
        roles,
        f"install {listed}",
        reason,
        steps,
        packages=wanted,
        kind=Kind.INSTALLS,
        subjects=wanted,
    )
