"""The files at the top of a sweep's folder, made anew from the journals after every run."""

from qsweep.store.folder import SweepFolder
from qsweep.store.record import SweepRecord

OUTPUTS = ("leaderboard.csv", "best.yaml", "report.html")


def write_outputs(folder: SweepFolder, record: SweepRecord) -> str:
    """Returns the verdict, in one sentence."""
    from qsweep.analysis.best import best_sweep_file
    from qsweep.analysis.leaderboard import leaderboard
    from qsweep.analysis.report import report_page
    from qsweep.store.results import as_csv

    board = leaderboard(record)
    texts = (as_csv(board.frame), best_sweep_file(record, board), report_page(record, board).html())
    for name, text in zip(OUTPUTS, texts, strict=True):
        if text is None:
            folder.files.delete(name)
        else:
            folder.write_output(name, text.encode())
    return board.sentence
