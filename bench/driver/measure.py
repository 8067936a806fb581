"""Runs the programs of a row in turn, round after round."""

import random
from collections import defaultdict
from pathlib import Path

from .build import build_all, execute
from .load import can_count_calls, load_server
from .model import Figure, Figures, Kind, Row
from .process import MEASURED_CPU, OTHER_CPU, failure, read_measure, started
from .programs import Program, weight


def _run_program(row: Row, program: Program, cpus: list[int]) -> dict[str, float]:
    with started(program.command(row.workload, row.size, row.iterations), cpus) as process:
        measures = {each.name: read_measure(process, each.name) for each in row.measures}
        if process.wait() != 0:
            raise failure(process, "failed")
        return measures


def _loaded_size(executable: Path) -> int:
    """Code, constants, unwind tables and initialised data."""
    text, data, *_ = execute(["size", str(executable)]).splitlines()[1].split()
    return int(text) + int(data)


def _weigh(program: Program) -> dict[str, float]:
    empty = weight(None).binary
    build_all([empty])
    return {"size": _loaded_size(program.binary.path) - _loaded_size(empty.path)}


def _sample(row: Row, program: Program) -> dict[str, float]:
    match row.kind:
        case Kind.ONE_THREAD:
            return _run_program(row, program, [MEASURED_CPU])
        case Kind.TWO_THREADS:
            return _run_program(row, program, [OTHER_CPU, MEASURED_CPU])
        case Kind.SERVER:
            return load_server(row, program)
        case Kind.CODE_SIZE:
            return _weigh(program)


def measure(row: Row) -> Figures:
    runs = []
    for round_number in range(row.rounds):
        # Shuffled, so that no program always inherits the processor's state from the same other.
        for program in random.sample(row.programs, len(row.programs)):
            if round_number == 0 or program not in row.once:
                runs.append((program, _sample(row, program)))
    if row.kind is Kind.SERVER and can_count_calls():
        runs += [(each, load_server(row, each, count_calls=True)) for each in row.programs]

    samples = defaultdict(list)
    for program, measures in runs:
        for name, value in measures.items():
            samples[row.name, name, program.label].append(value)
    return {key: Figure(tuple(values)) for key, values in samples.items()}
