"""Opens a workbook in a process with limited memory, to learn whether it is safe to open.

The library makes room for every cell up to a sheet's last, and aborts the process if it cannot. So a tiny file with one
far cell, a false size or much repetition could end ours. This file is also that process's script, and loads little.
"""

import subprocess
import sys
from contextlib import suppress

import fastexcel

_MEMORY, _MEMORY_A_BYTE = 512 << 20, 16  # bytes: for any workbook, and more for each byte that it unpacks to
_SECONDS, _BYTES_A_SECOND = 10, 2 << 20  # of the processor, likewise


def why_unsafe(content: bytes, unpacked: int) -> str | None:
    """None if the workbook needs no more than its size warrants. It may still be unreadable."""
    limits = (_MEMORY + _MEMORY_A_BYTE * unpacked, _SECONDS + unpacked // _BYTES_A_SECOND)
    command = [sys.executable, "-P", __file__, *map(str, limits)]
    trial = subprocess.run(command, input=content, capture_output=True, check=False)
    if trial.returncode == 0:
        return None
    if trial.returncode > 0:  # it raised, whereas a limit ends it by a signal
        last_line = trial.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return f"it cannot be read as a workbook: {last_line}"
    sheets = trial.stdout.decode().splitlines()
    return (
        f"{f'the sheet {sheets[-1]}' if sheets else 'the workbook'} spans far more cells than the file holds; "
        "delete any stray cell far below or beside the table, or save the table as CSV"
    )


def _limit(memory: int, seconds: int) -> None:
    if sys.platform == "win32":  # it has no such limits, but an abort still ends only this process
        return
    import resource

    for kind, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, memory), (resource.RLIMIT_CPU, seconds)):
        with suppress(ValueError, OSError):  # a lower limit is set already, or the system has none of that kind
            resource.setrlimit(kind, (most, most))


def _open_every_sheet() -> None:
    held = []
    with suppress(fastexcel.FastExcelError):  # the reader meets these too, and words them
        book = fastexcel.read_excel(sys.stdin.buffer.read())
        for index, name in enumerate(book.sheet_names):
            sys.stdout.buffer.write(f"{name!r}\n".encode())
            sys.stdout.flush()
            sheet = book.load_sheet(index, header_row=None, skip_rows=0, dtypes="string")
            held.append((sheet, sheet.__arrow_c_array__()))


if __name__ == "__main__":
    _limit(*map(int, sys.argv[1:]))
    _open_every_sheet()
