"""Where an operator's files are, within its folder and in the repository around it."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from pathlib import Path

from ..errors import CompileError
from ..jit import cache

_NOT_FOR_A2 = re.compile(r"arch35|arch38|regbase|op_api|aclnn|_apt\.")
_COMMON = "inc inc/op_host include include/common include/tiling_base include/err"
_FAMILY = "foreach_utils"  # registers inference and tiling for the operators beside it


def _files(folder: Path, *suffixes: str) -> list[Path]:
    found = (path for path in sorted(folder.rglob("*")) if path.suffix in suffixes and path.is_file())
    return [path for path in found if not _NOT_FOR_A2.search(str(path.relative_to(folder)))]


def _mention(paths: list[Path], pattern: str) -> list[Path]:
    return [path for path in paths if re.search(pattern.encode(), path.read_bytes())]


class Folder:
    def __init__(self, path: str) -> None:
        self.path = Path(path)
        self.host, self.kernel = self.path / "op_host", self.path / "op_kernel"
        for part in self.host, self.kernel:
            if not _files(part, ".cpp", ".cc"):
                raise CompileError(f"{path} is not an operator's folder: it has no C++ file for A2 in {part.name}/")
        commons = (
            it for it in self.path.parents if any((it / "common" / name).is_dir() for name in ("inc", "include"))
        )
        self.root = next(commons, self.path.parent)
        self.family = next(filter(Path.is_dir, (self.path.parent / _FAMILY, self.root / "foreach" / _FAMILY)), None)

    def host_sources(self) -> list[Path]:
        sources = _files(self.host, ".cpp", ".cc")
        if self.family and self.path.name.startswith("foreach"):
            sources += _files(self.family / "op_host", ".cpp")
        # The template keys are needed even where the tiling makes its key without them.
        keys = _mention(_files(self.kernel, ".h"), r"ASCENDC_TPL_ARGS_DECL")[:1]
        return sources + [it for it in keys if not _mention(_files(self.host, ".cpp", ".h"), re.escape(it.name))]

    def include_dirs(self) -> list[Path]:
        common = [self.root / "common" / name for name in _COMMON.split()]
        family = [self.family / "op_host"] if self.family else []
        places = [self.host, self.path, self.kernel, self.path.parent, self.root, *common, *family]
        return [place for place in dict.fromkeys(places) if place.is_dir()]

    def kernel_file(self, *stems: str) -> Path:
        sources = _files(self.kernel, ".cpp", ".cc")
        named = [path for stem in (*stems, self.path.name) for path in sources if path.stem == stem]
        if not named and len(sources) > 1:
            raise CompileError(f"{self.kernel} has no {stems[-1]}.cpp, and more than one other file")
        return (named or sources)[0]

    def kernel_names(self) -> set[str]:
        """The structs, and the constants like `FORMAT_ND`, that the kernel defines for itself."""
        text = "".join(path.read_text(encoding="latin-1") for path in _files(self.kernel, ".cpp", ".h"))
        found = re.findall(r"\b(?:struct|class)\s+(\w+)\s*[{:]|\b((?:DT|FORMAT)_\w+)\s*=[^=]", text)
        return {struct or constant for struct, constant in found}

    def kernel_include_dirs(self) -> list[Path]:
        """A build for the device puts all `op_kernel` folders side by side, for `#include "../other/file.h"`."""
        own = [self.kernel, *filter(Path.is_dir, [self.root / "common/inc", self.root / "common/include"])]
        if not _mention(_files(self.kernel, ".cpp", ".h"), r'#\s*include\s*"\.\./'):
            return own
        depths = range(1, len(self.path.relative_to(self.root).parts) + 1)
        found = [it for depth in {*depths, 2} for it in sorted(self.root.glob("*/" * depth + "op_kernel"))]
        # Of two operators with one name, the nearer one wins.
        found.sort(key=lambda it: len(os.path.commonpath([it, self.path])))
        targets = {it.parent.name: it for it in [*self.root.glob("common/inc*/op_kernel"), *found]}
        links = Path(cache.directory(), "kernel_folders", hashlib.sha256(ascii(targets).encode()).hexdigest()[:16])
        with contextlib.suppress(OSError):  # then the compiler names the missing file
            (links / ".here").mkdir(parents=True, exist_ok=True)
            for name, target in targets.items():
                with contextlib.suppress(FileExistsError):
                    (links / name).symlink_to(target)
        return [*own, links / ".here"]
