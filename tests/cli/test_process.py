import subprocess
import sys

PROGRAM = """
import dataclasses, pickle, pytest
from ordinate.cli.process import tune_process
tune_process()
from ordinate.tables.columns.padding import Padding
from ordinate.tables.sources.reader import Preamble

first = Preamble((1, 2), rows=3)
assert repr(first) == "Preamble(skips=(1, 2), rows=3)"
assert {first: 1}[pickle.loads(pickle.dumps(first))] == 1
assert dataclasses.replace(first, rows=0) == Preamble((1, 2)) != first != Padding()
with pytest.raises(dataclasses.FrozenInstanceError):
    first.rows = 4
with pytest.raises(TypeError):
    Preamble(columns=1)
"""


def test_dataclasses_behave_the_same_in_a_tuned_process():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
