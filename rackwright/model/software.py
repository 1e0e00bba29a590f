"""The `software:` section."""

from typing import Annotated

from rackwright.model.values import DataPath, Flag, Scalar, Section, matching, parse_path

CudaVersion = Annotated[
    str, matching(r"1[1-3]\.[0-9]{1,2}", "a CUDA version from 11 to 13", "write it like 12.4")
]


def _parse_origin(text: str) -> str:
    return text.lower() if text.lower() in ("distribution", "nvidia") else parse_path(text)


class Software(Section):
    """The software that users get: environment modules, CUDA toolkits and MPI."""

    modules: DataPath | None = None
    """A folder on shared storage for the site's own modulefiles, such as /data/modules. Giving one
    installs Lmod.
    """
    cuda: dict[CudaVersion, Annotated[str, Scalar(_parse_origin)]] = {}
    """The CUDA toolkits to offer as modules, by version, such as {12.4: nvidia}. Each comes from
    `distribution`, from `nvidia`, or from the folder where it already is.
    """
    mpi: Flag = False
    """Whether Open MPI is installed, for srun to start through PMIx. The default is false."""
