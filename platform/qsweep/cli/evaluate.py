"""`evaluate`: plays a stored checkpoint."""

import json
from pathlib import Path
from typing import Annotated

import typer

from qsweep.cli.options import (
    DEFAULT_STORAGE,
    AsJson,
    Storage,
    SweepName,
    WhichConfig,
    WhichEnv,
    WhichMethod,
    WhichSeed,
)
from qsweep.messages import say


def evaluate(
    name: SweepName,
    config: WhichConfig = None,
    seed: WhichSeed = None,
    env: WhichEnv = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="By default, as many as the sweep evaluates on.")
    ] = None,
    video: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Records the first episode: gif, mp4 or webm."),
    ] = None,
    storage: Storage = DEFAULT_STORAGE,
    as_json: AsJson = False,
    method: WhichMethod = None,
) -> None:
    """Plays the best checkpoint, or a chosen one, on new episodes."""
    from qsweep.policies import playback, video_files
    from qsweep.ranking.choice import choose_member
    from qsweep.store.folder import SweepFolder

    if video:
        video_files.check_name(video)
    record = SweepFolder.open(storage, name).read()
    stored, member = choose_member(record, config, env, seed, method)
    played = playback.play(record, stored, member, episodes, video, say)
    print(json.dumps(played.as_data()) if as_json else played.as_text())
