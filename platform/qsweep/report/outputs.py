"""The files at the top of a sweep's folder, made anew from the journals after every run."""

from qsweep.store.folder import OUTPUTS, SweepFolder
from qsweep.store.record import SweepRecord


def write_outputs(folder: SweepFolder, record: SweepRecord) -> str:
    """Returns the verdict, in one sentence."""
    from qsweep.ranking.leaderboard import leaderboard
    from qsweep.report.best import best_sweep_file
    from qsweep.report.sections import report_page
    from qsweep.store.results import as_csv

    board = leaderboard(record)
    texts = (as_csv(board.frame), best_sweep_file(record, board), report_page(record, board).html())
    for name, text in zip(OUTPUTS, texts, strict=True):
        if text is None:
            folder.files.delete(name)
        else:
            folder.write_output(name, text.encode())
    return board.sentence
