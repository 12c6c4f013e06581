"""Makes a list column for a `datasets.Dataset`, without building a Python list for each row."""

import numpy as np
import pyarrow as pa

from tokenmill._output.batch import Column
from tokenmill._output.formats.tables import arrow_array


def list_array(column: Column) -> pa.Array:
    offsets = arrow_array(column.offsets.astype(np.int32))
    return pa.ListArray.from_arrays(offsets, arrow_array(column.values))
