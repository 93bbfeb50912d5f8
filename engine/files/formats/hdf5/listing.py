"""Walking an HDF5 file. Only the child process imports this.

The library is never left to follow a link, since it would open any file that the link names.
"""

from __future__ import annotations

import math
import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np

from ....access import AccessPolicy
from ....errors import FileChangedError, FileError
from ....file_versions import FileVersion
from ....tensors.dtypes import FLOAT_FORMATS
from ....wording import first_line
from ...failures import truncated
from ...limits import MAX_NESTING
from ...storage import Sparse, check_unpacked
from .datasets import Container, Dataset, Inventory, Run
from .library import opened


@dataclass(frozen=True, slots=True)
class _Object:
    """A group, a dataset or a named type."""

    container: Container
    address: bytes
    handle: Any


def inventory(container: Container, policy: AccessPolicy) -> Inventory:
    """Every dataset of a file, and of those that it links to, once."""
    with ExitStack() as stack:
        walker = _Walker(container, policy, stack)
        walker.visit(walker.root(container), "", 0)
        return walker.found


class _Walker:
    def __init__(self, container: Container, policy: AccessPolicy, stack: ExitStack) -> None:
        self._path, self._policy, self._stack = container.version.path, policy, stack
        self._roots: dict[Container, _Object] = {}
        self._seen: set[tuple[int, int, int]] = set()
        self.found = Inventory()

    def root(self, container: Container) -> _Object:
        if container not in self._roots:
            handle = self._stack.enter_context(opened(container))
            self._roots[container] = _Object(container, b"", handle)
        return self._roots[container]

    def visit(self, one: _Object, name: str, depth: int) -> None:
        if depth > MAX_NESTING:
            raise FileError(f"{self._path} is past the limit of {MAX_NESTING} nested groups")
        address = h5py.h5o.get_info(one.handle.id).addr
        identity = (one.container.version.absolute.stat().st_ino, one.container.start, address)
        if identity in self._seen:
            return
        self._seen.add(identity)
        self._note_attributes(one.handle, name)
        if isinstance(one.handle, h5py.Dataset):
            self.found.datasets.append(self._dataset(one, name))
        elif isinstance(one.handle, h5py.Group):
            self._visit_members(one, name, depth)

    def _visit_members(self, group: _Object, name: str, depth: int) -> None:
        for key in group.handle.id:
            inner = f"{name}/{key.decode(errors='replace')}".removeprefix("/")
            try:
                # What a soft link leads to is met under its own name, if this file is walked whole.
                is_soft = group.handle.id.links.get_info(key).type == h5py.h5l.TYPE_SOFT
                if not is_soft or group.container.version.path != self._path:
                    self.visit(self._resolve(group, key, []), inner, depth + 1)
                elif self._dangles(group, key):
                    self.found.dangling_links.append(inner)
            except FileChangedError:
                raise
            except FileError as error:
                self.found.problems.append(str(error))
            except Exception as error:  # h5py has no one class for damage
                self.found.problems.append(
                    f"{self._path}: {inner!r} cannot be read: {first_line(error)}"
                )

    def _dangles(self, group: _Object, key: bytes) -> bool:
        try:
            self._resolve(group, key, [])
        except ValueError:
            return True
        return False

    def _resolve(self, start: _Object, path: bytes, followed: list[bytes]) -> _Object:
        followed.append(path)
        if len(followed) > MAX_NESTING:
            raise ValueError("its links go round in a circle")
        here = self.root(start.container) if path.startswith(b"/") else start
        for key in (part for part in path.split(b"/") if part not in (b"", b".")):
            links = here.handle.id.links
            if not links.exists(key):
                raise ValueError(f"{here.container.version.path} has no {os.fsdecode(path)!r}")
            kind = links.get_info(key).type
            if kind == h5py.h5l.TYPE_HARD:
                here = _Object(here.container, here.address + b"/" + key, here.handle[key])
            elif kind == h5py.h5l.TYPE_SOFT:
                here = self._resolve(here, links.get_val(key), followed)
            else:
                location, inside = links.get_val(key)
                other = Container.of(self._follow(here, os.fsdecode(location)))
                here = self._resolve(self.root(other), inside, followed)
        return here

    def _follow(self, holder: _Object, location: str) -> FileVersion:
        source = holder.container.version.path
        folder = os.path.realpath(source.parent)
        # HDF5 keeps a path as it was given, which is often in full.
        if os.path.isabs(location) and os.path.realpath(location).startswith(folder + os.sep):  # noqa: PTH117
            location = os.path.relpath(os.path.realpath(location), folder)
        path = self._policy.follow(source, location)
        if not path.is_file():
            raise FileError(f"{source} keeps values in {path}, which is missing")
        self.found.companions.append(version := FileVersion.of(path))
        return version

    def _note_attributes(self, handle: Any, name: str) -> None:
        attributes = handle.attrs
        for key in attributes:
            described = attributes.get_id(key)
            is_float = described.get_type().get_class() == h5py.h5t.FLOAT
            if is_float and described.shape is not None and not np.isfinite(attributes[key]).all():
                self.found.bad_attributes.append(f"{name}/{key}".removeprefix("/"))

    def _dataset(self, one: _Object, name: str) -> Dataset:
        handle, container = one.handle, one.container
        shape, dtype = (0,) if handle.shape is None else handle.shape, handle.dtype
        # Keras writes bfloat16 as opaque bytes, and says so here.
        label = handle.attrs.get("dtype") if dtype.kind == "V" else None
        dataset = Dataset(
            name=name,
            container=container,
            address=one.address,
            shape=shape,
            dtype=dtype,
            stands_for=label if isinstance(label, str) and label in FLOAT_FORMATS else None,
            chunks=handle.chunks,
        )
        nbytes = math.prod(shape) * dtype.itemsize
        if not nbytes:
            return dataset
        is_as_numpy = not dtype.hasobject and handle.id.get_type() == h5py.h5t.py_create(
            dtype, logical=True
        )
        if handle.is_virtual:
            dataset = replace(dataset, sources=self._sources(one))
        elif handle.external:
            if not is_as_numpy:
                raise ValueError("it lies in another file, in a type that numpy does not have")
            return replace(dataset, runs=self._external_runs(one, nbytes))
        elif (
            is_as_numpy
            and handle.id.get_storage_size() == nbytes
            and (offset := handle.id.get_offset())
        ):
            if offset + nbytes > container.length:
                raise truncated(container.version.path, offset + nbytes, container.length)
            return replace(
                dataset, runs=(Run(container.version, container.start + offset, nbytes),)
            )
        self._check_readable(handle, name, nbytes)
        inner = h5py.check_vlen_dtype(dtype)
        if isinstance(inner, np.dtype) and inner.kind in "biufc" and not handle.is_virtual:
            return _ragged(dataset, handle, inner)
        if _hides_floats(dtype):
            raise ValueError("it holds records or arrays of varying length")
        return dataset

    def _check_readable(self, handle: Any, name: str, nbytes: int) -> None:
        settings = handle.id.get_create_plist()
        for number, *_, label in map(settings.get_filter, range(settings.get_nfilters())):
            if not h5py.h5z.filter_avail(number):
                raise ValueError(
                    f"it needs the filter {label.decode(errors='replace') or number}, which h5py "
                    "lacks: set HDF5_PLUGIN_PATH to a folder that has it"
                )
        written = handle.id.get_storage_size()
        if handle.chunks:
            written = handle.id.get_num_chunks() * math.prod(handle.chunks) * handle.dtype.itemsize
        elif handle.is_virtual:
            written = sum(version.size for version in self.found.companions)
        check_unpacked(
            nbytes - written, f"{self._path}: the part of {name!r} that was never written"
        )

    def _external_runs(self, one: _Object, nbytes: int) -> tuple[Run, ...]:
        runs = []
        for location, offset, size in one.handle.external:
            if taken := min(size, nbytes):
                version = self._follow(one, location)
                if offset + taken > version.size:
                    raise truncated(version.path, offset + taken, version.size)
                runs.append(Run(version, offset, taken))
                nbytes -= taken
        return tuple(runs)

    def _sources(self, one: _Object) -> tuple[FileVersion, ...]:
        """The library reads these itself, and would give the fill value for one that is missing."""
        versions = []
        for source in one.handle.virtual_sources():
            container = one.container
            if source.file_name != ".":
                container = Container.of(self._follow(one, source.file_name))
            inside = source.dset_name.encode()
            found = self._resolve(self.root(container), inside, followed := list[bytes]())
            if (
                len(followed) > 1
                or found.handle.is_virtual
                or found.handle.external
                or "%" in source.file_name + source.dset_name
            ):
                raise ValueError("it is virtual, over links, patterns or other such datasets")
            versions.append(container.version)
        return tuple(versions)


def _ragged(dataset: Dataset, handle: Any, inner: np.dtype[Any]) -> Dataset:
    rows = list(handle[()].flat) if dataset.shape else [handle[()]]
    longest = max(map(len, rows))
    places = np.concatenate([n * longest + np.arange(len(row)) for n, row in enumerate(rows)])
    values = Sparse(np.concatenate(rows).astype(inner), places)
    return replace(dataset, shape=(*dataset.shape, longest), dtype=inner, ragged=values)


def _hides_floats(dtype: np.dtype[Any], *, inside: bool = False) -> bool:
    """Whether floats lie in something that numpy holds as an object."""
    if dtype.names:
        return any(_hides_floats(dtype[name], inside=inside) for name in dtype.names)
    inner = h5py.check_vlen_dtype(dtype.base)
    if isinstance(inner, np.dtype):
        return _hides_floats(inner, inside=True)
    return inside and dtype.base.kind in "fcV"
