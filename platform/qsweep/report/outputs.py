"""The files at the top of a sweep's folder, made anew from the journals after every run."""

from qsweep.store.folder import SweepFolder
from qsweep.store.layout import OUTPUTS
from qsweep.store.record import SweepRecord


def write_outputs(folder: SweepFolder, record: SweepRecord) -> str:
    """Returns the verdict, in one sentence."""
    from qsweep.ranking.leaderboard import leaderboard
    from qsweep.report.best import best_sweep_file
    from qsweep.report.sections import report_page
    from qsweep.store.results import as_csv

    board = leaderboard(record)
    makers = (  # in turn, so that a fault in the report costs only the report
        lambda: as_csv(board.frame),
        lambda: best_sweep_file(record, board),
        lambda: report_page(record, board).html(),
    )
    for name, make in zip(OUTPUTS, makers, strict=True):
        if (text := make()) is None:
            folder.files.delete(name)
        else:
            folder.write_output(name, text.encode(errors="backslashreplace"))
    return board.sentence
