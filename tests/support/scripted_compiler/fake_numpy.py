"""The few names of numpy that a scripted compile touches. The real numpy takes longer to import than a test may."""

import sys
from types import SimpleNamespace

array = list
float32 = float
int32 = int
sys.modules["numpy.typing"] = SimpleNamespace(NDArray=list)
