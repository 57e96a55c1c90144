"""Print, as JSON, XProf's seconds of self time in each category of a profile. This runs with XProf's Python."""

import json
import shutil
import sys
import tempfile
from collections import Counter

from xprof.convert import raw_to_tool_data


def categories_in(file):
    with tempfile.TemporaryDirectory() as folder:  # XProf writes beside its input, and would reuse what it finds there.
        copy = shutil.copy(file, f"{folder}/host.xplane.pb")
        text, _ = raw_to_tool_data.xspace_to_tool_data([copy], "hlo_stats", {"use_saved_result": False})
    table = json.loads(text)
    columns = [column["id"] for column in table["cols"]]
    seconds = Counter()
    for row in table.get("rows", []):
        cells = dict(zip(columns, (cell.get("v") for cell in row["c"]), strict=True))
        seconds[cells["category"]] += cells["total_self_time"] / 1e6
    return seconds


if __name__ == "__main__":
    print(json.dumps(categories_in(sys.argv[1])))
