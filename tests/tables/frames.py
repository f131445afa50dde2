from algorithms.features.frame import MISSING


def frame_rows(frame):
    """A frame's cells, with None for missing."""
    columns = [frame.labels(name) for name in frame.columns]
    cells = [[None if code == MISSING else one.levels[code] for code in one.codes] for one in columns]
    return [list(row) for row in zip(*cells, strict=True)]
