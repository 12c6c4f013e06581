"""Files with a header and cells: CSV, TSV and workbooks."""
