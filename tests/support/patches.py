"""The check that a patch in `nanscope.compat` is still needed."""

import tomllib
from importlib.metadata import version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

PYPROJECT = Path(__file__).parents[2] / "pyproject.toml"


def assert_still_needed(patch, *, faulty, fixed_in=None):
    """`faulty` is what the unpatched library did. `fixed_in` is a release, as in "panel 1.11".

    Each Python resolves to other releases, so a patch stays until pyproject.toml's lowest is fixed.
    """
    is_fixed = False
    if fixed_in is not None:
        library, release = fixed_in.split()
        assert _lowest(library) < Version(release), (
            f"delete the patch {patch} and this test: we now require {fixed_in}, which is fixed"
        )
        is_fixed = Version(version(library)) >= Version(release)
    if is_fixed:
        assert not faulty, f"{patch} is needed after {fixed_in} too: correct `fixed_in`"
    else:
        assert faulty, (
            f"delete the patch {patch} and this test: the unpatched library no longer has the "
            "fault. If an older release that we support still has it, give `fixed_in` instead"
        )


def _lowest(library):
    lines = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]["dependencies"]
    (required,) = (one for one in map(Requirement, lines) if one.name == library)
    return next(Version(bound.version) for bound in required.specifier if bound.operator == ">=")
