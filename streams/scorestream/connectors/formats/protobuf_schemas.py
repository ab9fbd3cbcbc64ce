"""Compiles a registry's Protobuf schemas into descriptors. It needs the extra `protobuf`."""

import re
import subprocess
import sys
from base64 import b64decode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import grpc_tools
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from scorestream.errors import ScorestreamError

_SOURCE = "scorestream-schema.proto"
_IMPORT = re.compile(r"""import\s+(?:public\s+|weak\s+)?["']([^"']+)""")
# A registry may spell out the type of a map's entries, which the compiler refuses. A harmless option stands in.
_MAP_ENTRY, _STAND_IN = re.compile(r"option\s+map_entry\s*="), "option no_standard_descriptor_accessor ="
_BUILT_IN = re.compile(r"(google/protobuf|google/type|confluent|confluent/types?)/\w+\.proto")  # a registry omits these


@lru_cache(maxsize=256)
def compiled(text: str, references: tuple[tuple[str, str], ...]) -> FileDescriptor:
    """`references` are names and texts, each after those that it imports. Raises `ValueError` if one is malformed."""
    files: dict[str, FileDescriptorProto] = {}
    for name, source in (*references, (_SOURCE, text)):
        file = _serialized(source) if re.fullmatch(r"[\w+/=]+", source) else None
        for imported in file.dependency if file else _IMPORT.findall(source):
            if imported not in files and _BUILT_IN.fullmatch(imported):
                _add_built_in(imported, files)
        files[name] = file or _parsed(source, files)
        files[name].name = name
    pool = DescriptorPool()
    try:
        return [pool.AddSerializedFile(file.SerializeToString()) for file in files.values()][-1]
    except TypeError as error:
        raise ValueError(str(error)) from error


def _serialized(source: str) -> FileDescriptorProto:
    """Some registries give a schema back as Confluent's Python client registers it."""
    try:
        return FileDescriptorProto.FromString(b64decode(source))
    except DecodeError as error:
        raise ValueError("it is not a Protobuf schema") from error


def _add_built_in(name: str, files: dict[str, FileDescriptorProto]) -> None:
    package = "confluent_kafka.schema_registry." if name.startswith("confluent/") else ""
    with suppress(ModuleNotFoundError):  # the compiler then names it
        _add(import_module(package + name.removesuffix(".proto").replace("/", ".") + "_pb2").DESCRIPTOR, files)


def _add(file: FileDescriptor, files: dict[str, FileDescriptorProto]) -> None:
    for imported in file.dependencies:
        _add(imported, files)
    files.setdefault(file.name, FileDescriptorProto.FromString(file.serialized_pb))


def _parsed(source: str, files: Mapping[str, FileDescriptorProto]) -> FileDescriptorProto:
    """Its imports are given as descriptors, so that no name from a registry becomes a path."""
    with TemporaryDirectory() as folder:
        Path(folder, _SOURCE).write_text(_MAP_ENTRY.sub(_STAND_IN, source), encoding="utf-8")
        Path(folder, "imports").write_bytes(FileDescriptorSet(file=files.values()).SerializeToString())
        # In a process of its own, because the compiler prints its errors.
        command = [sys.executable, "-m", f"{grpc_tools.__name__}.protoc", "-I.", "--descriptor_set_in=imports"]
        done = subprocess.run([*command, "-oresult", _SOURCE], cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode == 0:
            file = FileDescriptorSet.FromString(Path(folder, "result").read_bytes()).file[0]
            _mend_maps(file.message_type)
            return file
    errors = (line for line in done.stderr.splitlines() if line.startswith(f"{_SOURCE}:") and "warning" not in line)
    if error := next(errors, None):
        raise ValueError("line " + error.removeprefix(f"{_SOURCE}:").strip())
    raise ScorestreamError(f"The Protobuf compiler failed with status {done.returncode}: {done.stderr[-300:]}")


def _mend_maps(kinds: Iterable[DescriptorProto]) -> None:
    """A message names its type by its place in the schema's text, so those that the compiler adds for maps go last."""
    for kind in kinds:
        kind.nested_type.sort(key=lambda inner: inner.options.map_entry)
        if kind.options.no_standard_descriptor_accessor and kind.name.endswith("Entry"):
            kind.options.map_entry = True
        _mend_maps(kind.nested_type)
